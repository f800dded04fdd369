package vm

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"appliance/tests/testhost"
)

var checkpoints = flag.String("checkpoints", "", "directory for the guests' disks as of the last step that passed; a run goes on from those")

// lastCheckpoint is named for how many steps had passed.
func lastCheckpoint(t *testing.T) (dir string, passed int) {
	saved, err := os.ReadDir(*checkpoints)
	if !errors.Is(err, fs.ErrNotExist) {
		testhost.Must(t, err)
	}
	for _, entry := range saved {
		if count, err := strconv.Atoi(entry.Name()); err == nil {
			passed = max(passed, count)
		}
	}
	return filepath.Join(*checkpoints, strconv.Itoa(passed)), passed
}

// saveCheckpoint copies the disks of guests that stand still. To those that boot from it, that was a power cut.
func (q *qemu) saveCheckpoint(t *testing.T, machines []machine, passed int) {
	if *checkpoints == "" {
		return
	}
	former, _ := lastCheckpoint(t)
	partial := filepath.Join(*checkpoints, "partial")
	for _, m := range machines {
		m.Run(t, "sync")
	}
	q.signal(t, syscall.SIGSTOP)
	command(t, "sh", "-ec", `rm -rf "$1"; mkdir -p "$1"; cd "$0"; cp --preserve=mode --sparse=always key *.disk *.iso "$1"`, q.dir, partial)
	q.signal(t, syscall.SIGCONT)
	command(t, "sync", "--file-system", partial)
	testhost.Must(t, os.Rename(partial, filepath.Join(*checkpoints, strconv.Itoa(passed))))
	testhost.Must(t, os.RemoveAll(former))
}

func (q *qemu) signal(t *testing.T, signal syscall.Signal) {
	for _, guest := range q.running {
		testhost.Must(t, guest.Process.Signal(signal))
	}
}
