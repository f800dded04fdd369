package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type file struct{ path, content string }

// enter makes the files in a new working directory.
func enter(t *testing.T, files ...file) {
	t.Chdir(t.TempDir())
	for _, f := range files {
		must(t, os.MkdirAll(filepath.Dir(f.path), 0o755))
		must(t, os.WriteFile(f.path, []byte(f.content), 0o644))
	}
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command("go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestAnImageHasItsProgramsArchitecture(t *testing.T) {
	for _, architecture := range []string{"amd64", "arm64"} {
		_, pack := packer("pause", architecture, []byte("a program"))
		packed, err := pack()
		must(t, err)
		enter(t, file{"image.tar", string(packed)})
		image, err := tarball.ImageFromPath("image.tar", nil)
		must(t, err)
		config, err := image.ConfigFile()
		must(t, err)
		if config.Architecture != architecture {
			t.Errorf("an image for %s says %s", architecture, config.Architecture)
		}
	}
}

func TestAnOverlayEmbedsOnlyTheOtherPayload(t *testing.T) {
	enter(t,
		file{"go.mod", "module example\ngo 1.26"},
		file{"main.go", `package main
			import "embed"
			//go:embed files
			var files embed.FS
			func main() {
				all, _ := files.ReadDir("files")
				for _, f := range all { text, _ := files.ReadFile("files/" + f.Name()); println(f.Name(), string(text)) }
			}`},
		file{"files/README", "ours"}, file{"files/both", "ours"}, file{"files/native", "ours"},
		file{"other/both", "theirs"}, file{"other/foreign", "theirs"})
	var overlay bytes.Buffer
	must(t, printOverlay(&overlay, "other", "files"))
	must(t, os.WriteFile("overlay.json", overlay.Bytes(), 0o644))
	if got := goCommand(t, "run", "-overlay=overlay.json", "."); got != "README ours\nboth theirs\nforeign theirs\n" {
		t.Errorf("it embeds:\n%s", got)
	}
}

// licencesOfProgram builds a program that links the modules one and, through a build tag, two.
func licencesOfProgram(t *testing.T, files ...file) (string, error) {
	enter(t, append(files,
		file{"go.mod", "module example\ngo 1.26\nrequire (\none v1.0.0\ntwo v1.0.0\n)\nreplace one => ./one\nreplace two => ./two"},
		file{"main.go", "package main\nimport _ \"one/copied/deep\"\nfunc main() {}"},
		file{"tagged.go", "//go:build extra\npackage main\nimport _ \"two\""},
		file{"one/go.mod", "module one"}, file{"one/copied/deep/license.go", "package deep"},
		file{"two/go.mod", "module two"}, file{"two/two.go", "package two"})...)
	goCommand(t, "build", "-tags=extra", "-o", "program")
	var out strings.Builder
	err := printLicences(&out, []string{"program"})
	return out.String(), err
}

func TestLicencesCoverWhatIsLinked(t *testing.T) {
	got, err := licencesOfProgram(t,
		file{"LICENSE", "our own"}, file{"one/unused/LICENSE", "not linked"},
		file{"one/LICENSE", "shared terms\n"}, file{"two/COPYING.md", "shared terms\r\n"},
		file{"one/NOTICE", "a notice"}, file{"one/copied/MIT-LICENSE.txt", "the copy's terms"})
	must(t, err)
	for _, c := range []struct {
		text  string
		times int
	}{
		{"one : LICENSE\ntwo : COPYING.md\n", 1}, {"shared terms", 1}, {"a notice", 1}, {"the copy's terms", 1},
		{"our own", 0}, {"not linked", 0}, {"package deep", 0},
	} {
		if times := strings.Count(got, c.text); times != c.times {
			t.Errorf("%q is there %d times, not %d", c.text, times, c.times)
		}
	}
	if !strings.Contains(got, "\nstd "+strings.Fields(runtime.Version())[0]+": ") {
		t.Error("the standard library is missing")
	}
}

func TestEachModuleWithoutALicenceIsAnError(t *testing.T) {
	got, err := licencesOfProgram(t, file{"one/NOTICE", "no licence"}, file{"one/copied/LICENSE", "only the copy's"}, file{"two/LICENSE", "\n"})
	if got != "" || err == nil || strings.Count(err.Error(), "has no licence file") != 2 {
		t.Errorf("got %q, %v", got, err)
	}
}
