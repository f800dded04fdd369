package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"appliance/pkg/datadir"
	"appliance/pkg/snapshot/archive"
	"appliance/pkg/textfile"
)

// The parts of a snapshot: etcd's own snapshot, the data directory's keys and records, and
// the configuration and addons by their absolute paths.
const (
	databaseName = "etcd.db"
	dataPrefix   = "data/"
	filesPrefix  = "files"
)

const (
	// maxFileSize is above that of any manifest or config file.
	maxFileSize = 16 << 20
	// addonsID is the one hidden file that counts: it lets a copy of the directory prune what the original applied.
	addonsID = ".appliance-id"
)

// source is a file that a snapshot takes.
type source struct {
	path string
	mode fs.FileMode
}

// walk lists the files at and below the places, by the names that lead to them through any links.
// It passes over what is missing, hidden, too large, or at or below one of the paths in skip.
func walk(places, skip []string) (found []source, tooLarge []string, err error) {
	seen := map[string]bool{}
	var visit func(path string, above []fs.FileInfo) error
	visit = func(path string, above []fs.FileInfo) error {
		if seen[path] || slices.Contains(skip, path) {
			return nil
		}
		if seen[path] = true; len(seen) > archive.MaxEntries {
			return fmt.Errorf("%s is past the %d files that a snapshot may hold; move some elsewhere", path, archive.MaxEntries)
		}
		info, err := os.Stat(path)
		switch {
		case leadsNowhere(err):
			return nil
		case err != nil:
			return err
		case info.Mode().IsRegular() && info.Size() > maxFileSize:
			tooLarge = append(tooLarge, path)
		case info.Mode().IsRegular():
			found = append(found, source{path, info.Mode().Perm()})
		}
		if !info.IsDir() || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
			return nil
		}
		entries, err := os.ReadDir(path)
		for _, entry := range entries {
			if name := entry.Name(); err == nil && (name == addonsID || !strings.HasPrefix(name, ".") && name != "lost+found") {
				err = visit(filepath.Join(path, name), append(above, info))
			}
		}
		return err
	}
	for _, place := range places {
		if err := visit(place, nil); err != nil {
			return nil, nil, err
		}
	}
	return found, tooLarge, nil
}

func leadsNowhere(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR)
}

// dataPlaces are the paths of the data directory's keys and records.
func dataPlaces(dir datadir.Dir) []string {
	places := []string{dir.PKI()}
	for _, name := range datadir.Records() {
		places = append(places, filepath.Join(string(dir), name))
	}
	return places
}

const maxPassphrase = 1024

// ReadPassphrase takes the file's one line, however it was saved. With no path it is empty.
func ReadPassphrase(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	raw, err := textfile.Read(path, maxPassphrase)
	if err != nil {
		return "", fmt.Errorf("etcd-snapshot-passphrase-file: %w; put the passphrase there", err)
	}
	text := strings.TrimSpace(strings.Join(textfile.Lines(raw), "\n"))
	if len(raw) > maxPassphrase || text == "" || strings.ContainsAny(text, "\n\x00\ufffd") {
		return "", fmt.Errorf("etcd-snapshot-passphrase-file: %s must hold one line of text, of at most %d bytes; `head -c 24 /dev/urandom | base64` gives one", path, maxPassphrase)
	}
	return text, nil
}
