package etcd

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"appliance/pkg/datadir"
)

func TestOnlyAnUnfinishedFirstBootIsDiscarded(t *testing.T) {
	for name, test := range map[string]struct {
		// finished says of each start whether it became ready.
		finished []bool
		kept     bool
	}{
		"killed at first boot":       {[]bool{false}, false},
		"killed twice":               {[]bool{false, false}, false},
		"finished":                   {[]bool{true}, true},
		"finished at the second try": {[]bool{false, true}, true},
		"killed at a later start":    {[]bool{true, false}, true},
	} {
		boot := firstBoot(filepath.Join(t.TempDir(), "etcd"))
		database := filepath.Join(boot.member(), "snap", "db")
		for _, finished := range test.finished {
			err := errors.Join(boot.begin(), datadir.WriteFile(database, []byte("data"), 0o600))
			if finished {
				err = errors.Join(err, boot.finish())
			}
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		if err := boot.begin(); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if _, err := os.Stat(database); (err == nil) != test.kept {
			t.Errorf("%s: kept should be %t, but the database gives %v", name, test.kept, err)
		}
	}
}
