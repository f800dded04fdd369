package memory

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyUnchangedPagesOfTheProgramAreLetGo(t *testing.T) {
	const smaps = `00400000-00500000 r-xp 00000000 fe:00 1    /opt/my bin/appliance
Anonymous:             0 kB
00500000-00600000 r--p 00100000 fe:00 1    /opt/my bin/appliance
Anonymous:             4 kB
00600000-00700000 rw-p 00200000 fe:00 1    /opt/my bin/appliance
Anonymous:             0 kB
00700000-00800000 r--s 00000000 fe:00 2    /var/lib/appliance/etcd/db
Anonymous:             0 kB
00800000-00900000 r--p 00000000 00:00 0
Anonymous:             0 kB
`
	if got := unchanged(smaps, "/opt/my bin/appliance"); !slices.Equal(got, []mapping{{0x400000, 0x500000}}) {
		t.Errorf("got %x", got)
	}
}

func TestProgramRunsOnWithoutItsPages(t *testing.T) {
	program, _ := os.Readlink("/proc/self/exe")
	smaps, _ := os.ReadFile("/proc/self/smaps")
	if len(unchanged(string(smaps), program)) == 0 {
		t.Errorf("no mapping of %s in:\n%s", program, smaps)
	}
	if err := unmapProgram(); err != nil {
		t.Error(err)
	}
}
