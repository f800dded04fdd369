package snapshot

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"appliance/pkg/base/datadir"
	"appliance/pkg/config"
	"appliance/pkg/controlplane/etcd"
	"appliance/pkg/pki"
)

// server has real keys and files, and a database of a few bytes.
type server struct {
	*keeper
	addons   string
	revision int64
}

func put(t *testing.T, path, text string) {
	t.Helper()
	must(t, datadir.WriteFile(path, []byte(text), 0o644))
}

func newServer(t *testing.T, options config.Snapshots) *server {
	dir := datadir.Dir(t.TempDir())
	id, err := dir.ServerID()
	must(t, err)
	_, err = pki.Store(dir.PKI()).Ensure(nil, false, time.Now())
	must(t, err)
	s := &server{addons: filepath.Join(t.TempDir(), "addons")}
	s.keeper = &keeper{Options: Options{Store: StoreOf(dir, options), Retention: 3, Source: Source{
		Dir: dir, Server: id, Places: []string{s.addons},
		View: func(_ context.Context, use func(etcd.Database) error) error {
			return use(etcd.Database{Revision: s.revision, Size: 2, Write: func(out io.Writer) error {
				_, err := io.WriteString(out, "db")
				return err
			}})
		},
	}}}
	return s
}

// scheduled does what the schedule does, at each of the revisions.
func (s *server) scheduled(t *testing.T, revisions ...int64) (last Saved) {
	t.Helper()
	for _, s.revision = range revisions {
		var err error
		last, err = s.take(t.Context(), Request{Kind: Scheduled})
		must(t, err)
		must(t, s.syncBucket(t.Context()))
	}
	return last
}

// revisions are those of the snapshots whose location has the prefix.
func (s *server) revisions(t *testing.T, prefix string) string {
	var all []int64
	for _, i := range s.Store.List(t.Context()).Snapshots {
		if strings.HasPrefix(i.Location, prefix) {
			all = append(all, labelOf(i.Name).revision)
		}
	}
	slices.Sort(all)
	return fmt.Sprint(all)
}

// withBucket serves S3's list, put and delete. Each request moves the storage's clock by tick.
func withBucket(t *testing.T, tick time.Duration) config.Snapshots {
	var mu sync.Mutex
	now, objects := time.Now().UTC(), map[string]time.Time{}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		now = now.Add(tick)
		switch key := strings.TrimPrefix(r.URL.Path, "/backups/"); r.Method {
		case http.MethodPut:
			_, _ = io.Copy(io.Discard, r.Body)
			objects[key] = now
		case http.MethodDelete:
			delete(objects, key)
			w.WriteHeader(http.StatusNoContent)
		default:
			var listed string
			for _, key := range slices.Sorted(maps.Keys(objects)) {
				listed += fmt.Sprintf("<Contents><Key>%s</Key><LastModified>%s</LastModified></Contents>", key, objects[key].Format(time.RFC3339))
			}
			_, _ = io.WriteString(w, "<ListBucketResult>"+listed+"</ListBucketResult>")
		}
	}))
	t.Cleanup(storage.Close)
	return config.Snapshots{PassphraseFile: passphraseFile(t), S3: config.S3{
		On: true, Endpoint: storage.Listener.Addr().String(), Insecure: true, Region: "here", Bucket: "backups",
		AccessKey: "access", SecretKey: "secret", Timeout: time.Minute,
	}}
}

func passphraseFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "passphrase")
	put(t, path, "open sesame")
	return path
}

func TestTheLatestStayWhenTheRevisionHasGoneBack(t *testing.T) {
	s := newServer(t, withBucket(t, time.Hour))
	s.scheduled(t, 901, 902, 903, 11, 12)
	for _, location := range []string{s.Store.Dir, "s3://"} {
		if got := s.revisions(t, location); got != "[11 12 903]" {
			t.Errorf("%s has %s", location, got)
		}
	}
}

func TestTheNewOneStaysWhateverTheStoragesClock(t *testing.T) {
	s := newServer(t, withBucket(t, -time.Hour))
	s.Retention = 1
	if s.scheduled(t, 901, 11); s.revisions(t, "s3://") != "[11]" {
		t.Error(s.revisions(t, "s3://"))
	}
}

func TestAnOldDisksSnapshotPushesNoneOutOfTheBucket(t *testing.T) {
	s := newServer(t, withBucket(t, time.Hour))
	s.Retention = 1
	old := s.scheduled(t, 11)
	content, err := os.ReadFile(old.Location)
	must(t, err)
	must(t, os.Remove(s.scheduled(t, 901).Location))
	put(t, old.Location, string(content))

	s.keeper = &keeper{Options: s.Options}
	must(t, s.syncBucket(t.Context()))
	if got := s.revisions(t, "s3://"); !strings.Contains(got, "901") {
		t.Error(got)
	}
}

func TestTheLatestStayWhenTheClockHasGoneBack(t *testing.T) {
	s := newServer(t, config.Snapshots{})
	for i := range 3 {
		ahead := time.Now().AddDate(50+i, 0, 0)
		path := filepath.Join(s.Store.Dir, label{Scheduled, ahead, s.Source.Server, 901 + int64(i)}.String())
		put(t, path, "")
		must(t, os.Chtimes(path, ahead, ahead))
	}
	if s.scheduled(t, 11, 12); s.revisions(t, "") != "[11 12 903]" || s.lastScheduled().After(time.Now()) {
		t.Error(s.revisions(t, ""), s.lastScheduled())
	}
}
