package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/wait"

	"appliance/pkg/base/backoff"
	"appliance/pkg/base/datadir"
)

// A failed archive is tried again, as the cause may have been a full disk. The pause doubles each time, as a damaged
// archive is the more common cause.
const (
	firstRetry = time.Minute
	lastRetry  = 24 * time.Hour
)

// directory follows the files in the images directory.
type directory struct {
	path   string
	log    *logrus.Entry
	ensure func(context.Context, archive) ([]string, error)

	// files is nil before the first scan.
	files      map[string]*file
	unreadable error
}

type file struct {
	version  string
	imported bool
	problem  error
	retry    time.Time
	backoff  wait.Backoff
}

// scan imports new and changed archives. After the first scan, a file must be unchanged in two consecutive scans, since
// it may still be being copied.
func (d *directory) scan(ctx context.Context, now time.Time) {
	entries, err := os.ReadDir(d.path)
	if d.unreadable = datadir.IgnoreMissing(err); d.unreadable != nil {
		return
	}
	before := d.files
	d.files = map[string]*file{}
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || name == "lost+found" {
			continue
		}
		version, unfit := versionOf(filepath.Join(d.path, name))
		f := before[name]
		changed := f == nil || f.version != version
		if changed {
			f = &file{version: version, backoff: backoff.New(firstRetry, lastRetry)}
		}
		d.files[name] = f
		if f.imported || now.Before(f.retry) || changed && before != nil {
			continue
		}
		if f.problem = unfit; unfit == nil {
			f.problem = d.importFile(ctx, name, version)
		}
		if ctx.Err() != nil {
			return
		}
		if f.imported = f.problem == nil; !f.imported {
			if f.retry.IsZero() {
				d.log.Warnf("skipped %s: %v", filepath.Join(d.path, name), f.problem)
			}
			f.retry = now.Add(f.backoff.Step())
		}
	}
}

func (d *directory) importFile(ctx context.Context, name, version string) error {
	open := func() (io.ReadCloser, error) { return os.Open(filepath.Join(d.path, name)) }
	names, err := d.ensure(ctx, archive{name: name, version: version, open: open})
	if len(names) > 0 {
		d.log.Infof("imported %s from %s", strings.Join(names, ", "), name)
	}
	return err
}

// versionOf returns a string that changes with the file, or an error that says why the file can't be an archive.
func versionOf(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a file; put archives directly in the images directory")
	case !HasArchiveName(path):
		return "", errors.New("its name doesn't end in " + strings.Join(archiveSuffixes, ", ") + "; rename it if it is an image archive")
	}
	return versionFrom(info), nil
}

func versionFrom(info fs.FileInfo) string {
	return fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano())
}

// isPending reports whether a later scan has work to do even if no file changes.
func (d *directory) isPending() bool {
	for _, f := range d.files {
		if !f.imported {
			return true
		}
	}
	return d.unreadable != nil
}

// paths returns the directory and its files. A watcher follows only the links that it is given by name.
func (d *directory) paths() []string {
	paths := []string{d.path}
	for name := range d.files {
		paths = append(paths, filepath.Join(d.path, name))
	}
	return paths
}

// problems names the files that were skipped, for the status.
func (d *directory) problems() string {
	if d.unreadable != nil {
		return d.unreadable.Error()
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		if problem := d.files[name].problem; problem != nil {
			lines = append(lines, fmt.Sprintf("skipped %q: %v.", name, problem))
		}
	}
	return strings.Join(lines, " ")
}

var archiveSuffixes = []string{".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst"}

// HasArchiveName reports whether a file of this name would be imported.
func HasArchiveName(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return !strings.HasPrefix(name, ".") &&
		slices.ContainsFunc(archiveSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
