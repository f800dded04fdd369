package etcd

import (
	"path/filepath"

	"appliance/pkg/datadir"
)

// firstBoot makes the creation of a member's directory all or nothing.
//
// etcd makes its database, its log and its first membership entry in separate
// steps, and can't start from every state between them. So a marker stands
// beside the directory from before it exists until the member is first ready.
// No client is let in meanwhile, so a marked directory holds nobody's data.
type firstBoot string

func (dir firstBoot) marker() string { return string(dir) + ".incomplete" }

func (dir firstBoot) begin() error {
	marked, err := datadir.Exists(dir.marker())
	if err != nil {
		return err
	}
	if marked {
		// The directory itself stays: it may be a mount point or a link.
		if exists, err := datadir.Exists(string(dir)); !exists {
			return err
		}
		return datadir.Remove(dir.member())
	}
	if exists, err := datadir.Exists(dir.member()); exists || err != nil {
		return err
	}
	return datadir.WriteFile(dir.marker(), nil, 0o644)
}

func (dir firstBoot) member() string { return filepath.Join(string(dir), "member") }

func (dir firstBoot) finish() error {
	if marked, err := datadir.Exists(dir.marker()); !marked {
		return err
	}
	// etcd syncs its files, but not all the directories that lead to them.
	for _, path := range []string{filepath.Join(dir.member(), "snap"), dir.member(), string(dir)} {
		if err := datadir.SyncDir(path); err != nil {
			return err
		}
	}
	return datadir.Remove(dir.marker())
}
