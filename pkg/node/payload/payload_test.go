package payload

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"
)

func packed(program string) fstest.MapFS {
	name := fmt.Sprintf("files/tool.%x.zst", sha256.Sum256([]byte(program)))
	return fstest.MapFS{name: {Data: zstd.EncodeTo(nil, []byte(program))}}
}

func TestInstallWritesOnlyWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "tool")
	var last os.FileInfo
	for _, step := range []struct {
		name, program string
		before        func() error
		kept          bool
	}{
		{name: "first boot", program: "one"},
		{name: "restart", program: "one", kept: true},
		{name: "damaged, at the same size", program: "one", before: func() error { return os.WriteFile(path, []byte("own"), 0) }},
		{name: "copied without its mode", program: "one", before: func() error { return os.Chmod(path, 0o644) }},
		{name: "upgrade", program: "two"},
	} {
		var err error
		if step.before != nil {
			err = step.before()
		}
		if err := errors.Join(err, install(packed(step.program), dir, "tool")); err != nil {
			t.Fatalf("%s: %v", step.name, err)
		}
		content, _ := os.ReadFile(path)
		info, _ := os.Stat(path)
		if string(content) != step.program || info.Mode() != 0o755 || os.SameFile(info, last) != step.kept {
			t.Errorf("%s: holds %q with mode %s; same file: %v", step.name, content, info.Mode(), os.SameFile(info, last))
		}
		last = info
	}
}

func TestABinaryWithoutItsPayloadSaysSo(t *testing.T) {
	if err := install(fstest.MapFS{"files/README": {}}, t.TempDir(), "tool"); !errors.Is(err, errMissing) {
		t.Errorf("got %v", err)
	}
}
