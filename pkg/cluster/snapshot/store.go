// Package snapshot saves a cluster into one file, keeps such files by a schedule, and restores one.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"appliance/pkg/base/datadir"
	"appliance/pkg/config"
)

// Kind says why a snapshot was taken, and so how long it is kept.
type Kind string

// The kinds. A manual snapshot is never pruned.
const (
	Manual    Kind = "manual"
	Scheduled Kind = "scheduled"
	Upgrade   Kind = "upgrade"
)

const (
	extension  = ".snapshot"
	timeLayout = "20060102T150405Z"
)

// Info describes a snapshot's file.
type Info struct {
	Name string `json:"name"`
	// Location is its path, or its s3:// URL.
	Location string    `json:"location"`
	Size     int64     `json:"size"`
	Created  time.Time `json:"created"`

	// stored is the file's modification time, or the storage's own time of the upload.
	stored time.Time
}

// label holds the fields of a snapshot's generated name.
type label struct {
	kind     Kind
	created  time.Time
	server   string
	revision int64
}

var labelPattern = regexp.MustCompile(`^([a-z]+)-(\d{8}T\d{6}Z)-(.+)-(\d{1,18})\` + extension + `$`)

func (l label) String() string {
	return fmt.Sprintf("%s-%s-%s-%d%s", l.kind, l.created.UTC().Format(timeLayout), l.server, l.revision, extension)
}

// labelOf parses a generated name. It returns the zero label for a name that the user chose.
func labelOf(name string) label {
	parts := labelPattern.FindStringSubmatch(name)
	if parts == nil {
		return label{}
	}
	created, err := time.Parse(timeLayout, parts[2])
	if err != nil {
		return label{}
	}
	revision, _ := strconv.ParseInt(parts[4], 10, 64) // the pattern allows only digits
	return label{Kind(parts[1]), created, parts[3], revision}
}

func describe(name, location string, size int64, modified time.Time) Info {
	return Info{name, location, size, cmp.Or(labelOf(name).created, modified), modified}
}

// Store is where a server's snapshots are.
type Store struct {
	Dir string
	// Fallback receives unencrypted snapshots while mode 0600 has no effect in Dir.
	Fallback       string
	PassphraseFile string
	S3             config.S3
}

// StoreOf returns the Store that the options describe.
func StoreOf(dir datadir.Dir, options config.Snapshots) Store {
	return Store{cmp.Or(options.Dir, dir.Snapshots()), dir.PlainSnapshots(), options.PassphraseFile, options.S3}
}

// dirs returns the store's directories, without a fallback that is unused or that this user can't read.
func (s Store) dirs() []string {
	if s.Fallback == s.Dir || unix.Access(s.Fallback, unix.R_OK) != nil {
		return []string{s.Dir}
	}
	return []string{s.Dir, s.Fallback}
}

// Listing is the snapshots, oldest first.
type Listing struct {
	Snapshots []Info `json:"snapshots"`
	// Trouble says why some may be missing.
	Trouble string `json:"trouble,omitempty"`
}

// List returns all local and remote snapshots that can be reached.
func (s Store) List(ctx context.Context) Listing {
	all, err := s.local()
	if s.S3.On {
		remote, unreached := bucket{s.S3}.list(ctx)
		all, err = append(all, remote...), errors.Join(err, unreached)
	}
	slices.SortStableFunc(all, func(a, b Info) int { return a.Created.Compare(b.Created) })
	listing := Listing{Snapshots: append([]Info{}, all...)}
	if err != nil {
		listing.Trouble = err.Error()
	}
	return listing
}

func (s Store) local() (all []Info, err error) {
	for _, dir := range s.dirs() {
		found, unread := listDir(dir)
		all, err = append(all, found...), errors.Join(err, unread)
	}
	return all, err
}

func listDir(dir string) (all []Info, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && isSnapshot(entry.Name()) {
			all = append(all, describe(entry.Name(), path, info.Size(), info.ModTime()))
		}
	}
	return all, datadir.IgnoreMissing(err)
}

func isSnapshot(name string) bool {
	return strings.HasSuffix(name, extension) && !strings.HasPrefix(name, ".")
}

// Open opens a snapshot by path, name or URL. A download from S3 is deleted when the file is closed.
func (s Store) Open(ctx context.Context, name string) (*os.File, error) {
	remote := bucket{s.S3}
	if strings.HasPrefix(name, "s3://") {
		remote.Bucket, name, _ = strings.Cut(strings.TrimPrefix(name, "s3://"), "/")
		return s.download(ctx, remote, name)
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) && name == filepath.Base(name) {
		for _, dir := range s.dirs() {
			if file, err = os.Open(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				return file, err
			}
		}
		if s.S3.On {
			return s.download(ctx, remote, remote.key(name))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no snapshot %s; give a path, or a name from `appliance snapshot list`", name)
	}
	return file, err
}
