package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// RemoveTree deletes a file or a tree. It follows no link and enters no mount at
// or below the path, and tells kept of each mount that it has left.
func RemoveTree(ctx context.Context, path string, kept func(mount string)) error {
	// On a read-only file system, even the removal of nothing fails.
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_, err = removeAt(ctx, parent, path, kept)
	return errors.Join(err, parent.Close())
}

// removeAt works through descriptors, as a container's paths may be longer than the kernel takes.
func removeAt(ctx context.Context, parent *os.File, path string, kept func(string)) (isGone bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	at, name := int(parent.Fd()), filepath.Base(path)
	if err = unix.Unlinkat(at, name, 0); errors.Is(err, unix.EISDIR) {
		var fd int
		// Device numbers would not tell of a directory that is bound from the same disk.
		how := &unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS}
		if fd, err = unix.Openat2(at, name, how); err == nil {
			if isEmpty, err := empty(ctx, os.NewFile(uintptr(fd), path), kept); !isEmpty {
				return false, err
			}
			err = unix.Unlinkat(at, name, unix.AT_REMOVEDIR)
		}
	}
	switch {
	case errors.Is(err, unix.EXDEV), errors.Is(err, unix.EBUSY):
		kept(path)
		return false, nil
	case err != nil && !errors.Is(err, unix.ENOENT):
		return false, fmt.Errorf("removing %.500s: %w", path, err)
	}
	return true, nil
}

func empty(ctx context.Context, dir *os.File, kept func(string)) (isEmpty bool, err error) {
	defer dir.Close() //nolint:errcheck // it was only read
	names, err := dir.Readdirnames(-1)
	isEmpty = err == nil
	for _, name := range names {
		isGone, failed := removeAt(ctx, dir, dir.Name()+"/"+name, kept)
		if failed != nil {
			return false, failed
		}
		isEmpty = isEmpty && isGone
	}
	return isEmpty, err
}
