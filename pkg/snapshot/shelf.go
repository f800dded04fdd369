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

	"appliance/pkg/config"
	"appliance/pkg/datadir"
)

// Kind says why a snapshot was taken, and so how long it is kept.
type Kind string

// The kinds. A manual one is never removed.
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
}

// label is what the name of a snapshot tells.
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

// labelOf is zero for a name of the user's.
func labelOf(name string) label {
	parts := labelPattern.FindStringSubmatch(name)
	if parts == nil {
		return label{}
	}
	created, err := time.Parse(timeLayout, parts[2])
	if err != nil {
		return label{}
	}
	revision, _ := strconv.ParseInt(parts[4], 10, 64) // the pattern has made sure
	return label{Kind(parts[1]), created, parts[3], revision}
}

func describe(name, location string, size int64, modified time.Time) Info {
	return Info{name, location, size, cmp.Or(labelOf(name).created, modified)}
}

// series picks one server's snapshots of a kind, newest first. They go by etcd's revision,
// which only grows, even with a wrong clock and across a restore.
func series(all []Info, kind Kind, server string) []Info {
	own := slices.DeleteFunc(slices.Clone(all), func(i Info) bool { l := labelOf(i.Name); return l.kind != kind || l.server != server })
	slices.SortFunc(own, func(a, b Info) int {
		return cmp.Or(cmp.Compare(labelOf(b.Name).revision, labelOf(a.Name).revision), b.Created.Compare(a.Created))
	})
	return own
}

// Shelf is where a server's snapshots are.
type Shelf struct {
	Dir            string
	PassphraseFile string
	S3             config.S3
}

// ShelfOf is the one that the options describe.
func ShelfOf(dir datadir.Dir, options config.Snapshots) Shelf {
	return Shelf{cmp.Or(options.Dir, dir.Snapshots()), options.PassphraseFile, options.S3}
}

// Listing is the snapshots, oldest first.
type Listing struct {
	Snapshots []Info `json:"snapshots"`
	// Trouble says why some may be missing.
	Trouble string `json:"trouble,omitempty"`
}

// List gives all that can be reached.
func (s Shelf) List(ctx context.Context) Listing {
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

func (s Shelf) local() (all []Info, err error) {
	entries, err := os.ReadDir(s.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		path := filepath.Join(s.Dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && isSnapshot(entry.Name()) {
			all = append(all, describe(entry.Name(), path, info.Size(), info.ModTime()))
		}
	}
	return all, err
}

func isSnapshot(name string) bool {
	return strings.HasSuffix(name, extension) && !strings.HasPrefix(name, ".")
}

// Open finds a snapshot by its path, its name or its URL. One from S3 lasts until it is closed.
func (s Shelf) Open(ctx context.Context, name string) (*os.File, error) {
	remote := bucket{s.S3}
	if strings.HasPrefix(name, "s3://") {
		remote.Bucket, name, _ = strings.Cut(strings.TrimPrefix(name, "s3://"), "/")
		return remote.download(ctx, name, s.Dir)
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) && name == filepath.Base(name) {
		if file, err = os.Open(filepath.Join(s.Dir, name)); errors.Is(err, fs.ErrNotExist) && s.S3.On {
			return remote.download(ctx, remote.key(name), s.Dir)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no snapshot %s; give a path, or a name from `appliance snapshot list`", name)
	}
	return file, err
}
