package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestInotifyLimits(t *testing.T) {
	names := []string{"max_user_instances", "max_user_watches"}
	for _, c := range []struct {
		before, after [2]string
		readOnly      bool
		remedy        string
	}{
		{before: [2]string{"128", "8192"}, after: [2]string{"8192", "524288"}},
		{before: [2]string{"1024", "1048576"}, after: [2]string{"8192", "1048576"}},
		{before: [2]string{"65536", "93235"}, after: [2]string{"65536", "524288"}},
		{before: [2]string{"1024", "93235"}, after: [2]string{"1024", "93235"}, readOnly: true},
		{before: [2]string{"128", "93235"}, after: [2]string{"128", "93235"}, readOnly: true, remedy: "`sysctl fs.inotify.max_user_instances=8192`"},
	} {
		dir, write := t.TempDir(), os.WriteFile
		for i, name := range names {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(c.before[i]+"\n"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if c.readOnly {
			write = func(string, []byte, os.FileMode) error { return syscall.EROFS }
		}
		if err := raiseInotifyLimits(dir, write); (err == nil) != (c.remedy == "") || !strings.Contains(fmt.Sprint(err), c.remedy) {
			t.Errorf("%+v: %v", c, err)
		}
		for i, name := range names {
			if text, err := os.ReadFile(filepath.Join(dir, name)); strings.TrimSpace(string(text)) != c.after[i] {
				t.Errorf("%+v: %s is %q, %v", c, name, text, err)
			}
		}
	}
}
