package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/platforms"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sirupsen/logrus"
)

func TestWhenFilesAreImported(t *testing.T) {
	path := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(path, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var tried []string
	log := logrus.New()
	log.SetOutput(io.Discard)
	dir := &directory{path: path, log: logrus.NewEntry(log), ensure: func(_ context.Context, a archive) ([]string, error) {
		if tried = append(tried, a.name); a.name == "bad.tar" {
			return nil, errors.New("damaged")
		}
		return nil, nil
	}}
	now := time.Now()
	scan := func(after time.Duration, want ...string) {
		t.Helper()
		tried, now = nil, now.Add(after)
		if dir.scan(t.Context(), now); !slices.Equal(tried, want) {
			t.Errorf("tried %q, want %q", tried, want)
		}
	}

	for _, name := range []string{"a.tar", "bad.tar", ".a.tar.part", "a.tar~"} {
		write(name, "x")
	}
	scan(0, "a.tar", "bad.tar")
	scan(scanEvery)
	if problems := dir.problems(); !strings.Contains(problems, `"bad.tar": damaged`) || !strings.Contains(problems, `"a.tar~": its name`) {
		t.Errorf("got %s", problems)
	}

	write("slow.TAR.GZ", "x")
	scan(scanEvery)
	write("slow.TAR.GZ", "xx")
	scan(scanEvery)
	scan(scanEvery, "slow.TAR.GZ")

	scan(firstRetry, "bad.tar")
	scan(firstRetry)
	scan(firstRetry, "bad.tar")

	if !dir.isPending() {
		t.Error("a failed archive would not be tried again")
	}
	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
	if scan(scanEvery); dir.problems() != "" {
		t.Errorf("got %s", dir.problems())
	}

	if err := os.Mkdir(path, 0o755); err != nil {
		t.Fatal(err)
	}
	write("new.tar", "x")
	if scan(0); !dir.isPending() {
		t.Error("a new archive would not be scanned again")
	}
	if scan(scanEvery, "new.tar"); dir.isPending() || !slices.Equal(dir.paths(), []string{path, filepath.Join(path, "new.tar")}) {
		t.Errorf("after the import: pending is %t, and the watched paths are %q", dir.isPending(), dir.paths())
	}
}

func TestNamesOfImages(t *testing.T) {
	named := func(key, name, architecture string) oci.Descriptor {
		return oci.Descriptor{Annotations: map[string]string{key: name}, Platform: &oci.Platform{OS: "linux", Architecture: architecture}}
	}
	const full, standard = images.AnnotationImageName, oci.AnnotationRefName
	for want, manifests := range map[string][]oci.Descriptor{
		"docker.io/library/app:1":                    {named(full, "app:1", "amd64"), named(full, "docker.io/library/app:1", "amd64"), {}},
		"localhost/app:latest":                       {named(standard, "localhost/app", "amd64")},
		"example.test:5000/team/app:2":               {named(full, "other:2", "arm64"), named(standard, "example.test:5000/team/app:2", "amd64")},
		"it names no image":                          {named(standard, "latest", "amd64"), named(full, "Not A Name", "amd64")},
		"docker.io/library/app:1 is for linux/arm64": {named(full, "app:1", "arm64")},
	} {
		found, err := listImages(oci.Index{Manifests: manifests}, platforms.Only(platforms.MustParse("linux/amd64")))
		if !strings.HasPrefix(fmt.Sprint(err), want) && (len(found) != 1 || found[0].Name != want) {
			t.Errorf("got %v, %v; want %s", found, err, want)
		}
	}
}
