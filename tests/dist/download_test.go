package dist

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// serve gives the release's base URL. If binary is set, it answers for the amd64 binary.
func (i installation) serve(binary http.HandlerFunc) string {
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir(i.dir)))
	routes.HandleFunc("/latest/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/release/"+r.PathValue("file"), http.StatusFound)
	})
	if binary != nil {
		routes.Handle("/release/"+amd64Name, binary)
	}
	server := httptest.NewServer(routes)
	i.Cleanup(server.Close)
	return server.URL + "/release"
}

func withEachDownloader(t *testing.T, name string, test func(installation)) {
	for _, downloader := range []string{"curl", "wget"} {
		t.Run(name+" with "+downloader, func(t *testing.T) {
			i := newInstallation(t)
			i.limitPath(downloader)
			test(i)
		})
	}
}

func sendHalf(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", strconv.Itoa(len(amd64Binary)))
	_, _ = io.WriteString(w, amd64Binary[:len(amd64Binary)/2])
	_ = http.NewResponseController(w).Flush()
}

func TestInstallFromEachURL(t *testing.T) {
	for _, path := range []string{"/release", "/release/", "/release/" + amd64Name, "/latest"} {
		withEachDownloader(t, path, func(i installation) {
			i.expect(i.install(strings.TrimSuffix(i.serve(nil), "/release")+path), 0, "installed")
			i.expectBinary(amd64Binary)
		})
	}
}

func TestAFailedDownloadChangesAndRunsNothing(t *testing.T) {
	for _, c := range []struct {
		name, saying string
		answer       http.HandlerFunc
	}{
		{"missing", "can't copy", http.NotFound},
		{"cut short", "can't copy", sendHalf},
		{"a login page", "it is damaged", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }},
	} {
		withEachDownloader(t, c.name, func(i installation) {
			got := i.install(strings.Replace(i.serve(c.answer), "://", "://user:secret@", 1), "server")
			i.expect(got, 1, c.saying)
			if strings.Contains(got.output, "secret") {
				i.Errorf("the password is shown: %s", got.output)
			}
			i.expectBinary(former)
			i.expectFile("calls", "")
		})
	}
}

func TestAnInterruptedDownloadLeavesNothing(t *testing.T) {
	withEachDownloader(t, "interrupt", func(i installation) {
		started := make(chan int, 1)
		cmd := i.installer(i.serve(func(w http.ResponseWriter, r *http.Request) {
			sendHalf(w, r)
			if err := syscall.Kill(-<-started, syscall.SIGTERM); err != nil {
				i.Error(err)
			}
			<-r.Context().Done()
		}))
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		must(i.T, cmd.Start())
		started <- cmd.Process.Pid
		if cmd.Wait() == nil {
			i.Error("it succeeded")
		}
		i.expectBinary(former)
	})
}

func TestInstallWithNoDownloader(t *testing.T) {
	i := newInstallation(t)
	i.limitPath()
	i.expect(i.install(i.serve(nil)), 1, "needs curl or wget")
	i.expect(i.install("release"), 0, "installed")
}
