package doctor

import (
	"io/fs"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestDisks(t *testing.T) {
	expect(t, checkDisks, []outcome{
		{"roomy", nil, OK, "50.0 of 100.0 GiB free under /var/lib"},
		{"near eviction", func(m *machine) { m.disk.free = 9 << 30 }, Warning, "evicts"},
		{"evicting", func(m *machine) { m.disk.free = 4 << 30 }, Failed, "evicts"},
		{"the same with no node", func(m *machine) { m.disk.free, m.hasNoNode = 4<<30, true }, OK, ""},
		{"small", func(m *machine) { m.disk.size, m.disk.free = 2<<30, 1<<30 }, Warning, "only 1.0"},
		{"too small", func(m *machine) { m.disk.size, m.disk.free = 200<<20, 200<<20 }, Failed, "only 0.2"},
		{"few inodes", func(m *machine) { m.disk.freeInodes = 10 }, Failed, "inodes"},
		{"btrfs", func(m *machine) { m.disk.inodes, m.disk.freeInodes = 0, 0 }, OK, ""},
		{"noexec", func(m *machine) { m.disk.noExec = true }, Failed, "noexec"},
		{"read-only", func(m *machine) { m.disk.readOnly = true }, Failed, "read-only"},
		{"tmpfs", func(m *machine) { m.disk.inMemory = true }, Warning, "reboot"},
		{"etcd's own is full", func(m *machine) {
			m.statDisk = func(path string) (disk, error) {
				if path == m.Dir.Etcd() {
					return disk{dir: path, device: 2, size: 8 << 30}, nil
				}
				return m.disk, nil
			}
		}, Failed, "/etcd"},
	})
}

func TestFsync(t *testing.T) {
	// Of 100 syncs, the given number take that long.
	taking := func(count int, d time.Duration, err error) func(*machine) {
		return func(m *machine) {
			m.timeSyncs = func(string) ([]time.Duration, error) {
				return append(slices.Repeat([]time.Duration{d}, count), slices.Repeat([]time.Duration{time.Millisecond}, 100-count)...), err
			}
		}
	}
	expect(t, checkFsync, []outcome{
		{"one is slow", taking(1, time.Second, nil), OK, "1ms"},
		{"two are slow", taking(2, 40*time.Millisecond, nil), Warning, "40ms"},
		{"all stall", taking(100, 2*time.Second, nil), Failed, "SSD"},
		{"broken", taking(0, 0, syscall.EIO), Failed, "input/output"},
		{"not root", func(m *machine) { taking(0, 0, fs.ErrPermission)(m); notRoot(m) }, Skipped, "sudo"},
		{"an agent", func(m *machine) { m.role = Agent }, Skipped, "no etcd"},
		{"an external etcd", func(m *machine) { m.Datastore.Endpoints = []string{"https://a:2379"} }, Skipped, "no etcd"},
	})
}

func TestMeasuringLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	d, err := statDisk(dir + "/yet/to/come")
	if err != nil || d.dir != dir || d.size == 0 {
		t.Fatalf("got %+v, %v", d, err)
	}
	times, err := timeSyncs(d.dir)
	if left, _ := os.ReadDir(dir); err != nil || len(times) == 0 || len(left) > 0 {
		t.Errorf("%d times, %v, and left %v", len(times), err, left)
	}
}
