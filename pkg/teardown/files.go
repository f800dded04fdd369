package teardown

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Remove deletes files and trees, in order. It follows no link and enters no mount
// at or below a path, and says which mounts it has left.
func (o Options) Remove(paths ...string) error {
	for _, path := range paths {
		// On a read-only file system, even the removal of nothing fails.
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		parent, err := os.Open(filepath.Dir(path))
		if err != nil {
			return err
		}
		_, err = o.removeAt(parent, path)
		if err = errors.Join(err, parent.Close()); err != nil {
			return err
		}
	}
	return nil
}

// removeAt works through descriptors, as a container's paths may be longer than the kernel takes.
func (o Options) removeAt(parent *os.File, path string) (isGone bool, err error) {
	at, name := int(parent.Fd()), filepath.Base(path)
	if err = unix.Unlinkat(at, name, 0); errors.Is(err, unix.EISDIR) {
		var fd int
		// Device numbers would not tell of a directory that is bound from the same disk.
		how := &unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS}
		if fd, err = unix.Openat2(at, name, how); err == nil {
			if isEmpty, err := o.empty(os.NewFile(uintptr(fd), path)); !isEmpty {
				return false, err
			}
			err = unix.Unlinkat(at, name, unix.AT_REMOVEDIR)
		}
	}
	switch {
	case errors.Is(err, unix.EXDEV), errors.Is(err, unix.EBUSY):
		o.Say("kept %s, where something is mounted", path)
		return false, nil
	case err != nil && !errors.Is(err, unix.ENOENT):
		return false, fmt.Errorf("removing %s: %w", path, err)
	}
	return true, nil
}

func (o Options) empty(dir *os.File) (isEmpty bool, err error) {
	defer dir.Close() //nolint:errcheck // it was only read
	names, err := dir.Readdirnames(-1)
	isEmpty = err == nil
	for _, name := range names {
		isGone, failed := o.removeAt(dir, dir.Name()+"/"+name)
		if failed != nil {
			return false, failed
		}
		isEmpty = isEmpty && isGone
	}
	return isEmpty, err
}

// Prune removes those of the directories that are empty, in order.
func Prune(dirs ...string) {
	for _, dir := range dirs {
		_ = unix.Rmdir(dir) // one that is in use, a link or a mount stays
	}
}

// Leave is Prune, and tells what the last still holds.
func (o Options) Leave(dirs ...string) {
	Prune(dirs...)
	last := dirs[len(dirs)-1]
	entries, _ := os.ReadDir(last) // it may have gone
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if len(names) > 0 {
		o.Say("kept in %s: %s", last, strings.Join(names, ", "))
	}
}
