package snapshot

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"appliance/pkg/datadir"
	"appliance/pkg/pki"
	"appliance/pkg/snapshot/archive"
	"appliance/pkg/textfile"
	"appliance/pkg/version"
)

// spareRoom is left on a disk, as etcd may be on it too.
const spareRoom = 256 << 20

// Database is a state of etcd's, in the form of its own snapshots.
type Database struct {
	Revision, Size int64
	Write          func(io.Writer) error
}

// Source is a running server.
type Source struct {
	Dir          datadir.Dir
	Server, Node string
	// Places are the absolute paths of its configuration and addons, and Skip those in there that are not saved.
	Places, Skip []string
	// View calls use with a state that has every write that was acknowledged before.
	View func(ctx context.Context, use func(Database) error) error
}

// Saved tells of a new snapshot.
type Saved struct {
	Info
	// Uploaded is the URL of its copy, and Trouble says why there is none.
	Uploaded string `json:"uploaded,omitempty"`
	Trouble  string `json:"trouble,omitempty"`
	// TooLarge are the files that it leaves out.
	TooLarge []string `json:"tooLarge,omitempty"`
}

type held struct {
	archive.Entry
	content []byte
}

// save writes to the path that place gives for the snapshot's own name.
func (s Source) save(ctx context.Context, kind Kind, passphrase string, place func(name string) string) (saved Saved, err error) {
	// The keys come first: a rotation drops a key once no Secret needs it, and adds one only with a restart.
	keys, err := s.readData()
	if err != nil {
		return saved, err
	}
	files, tooLarge, err := walk(s.Places, s.Skip)
	if err != nil {
		return saved, err
	}
	err = s.View(ctx, func(db Database) error {
		release, name := version.Get(), label{kind, time.Now().Truncate(time.Second), s.Server, db.Revision}
		path := place(name.String())
		if err := checkRoom(filepath.Dir(path), db.Size); err != nil {
			return err
		}
		saved = Saved{Info: Info{Name: name.String(), Location: path, Created: name.created}, TooLarge: tooLarge}
		return datadir.WriteFrom(path, 0o600, func(out io.Writer) error {
			w, err := archive.NewWriter(counted{ctx, out, &saved.Size}, archive.Manifest{
				Format: archive.Format, DataFormat: datadir.Format, Created: name.created.UTC(), Release: release.Appliance, Kubernetes: release.Kubernetes,
				Node: s.Node, Server: s.Server, Revision: db.Revision, Places: s.Places,
			}, passphrase)
			if err != nil {
				return err
			}
			return fill(w, db, keys, files)
		})
	})
	return saved, err
}

func (s Source) readData() (all []held, err error) {
	// A snapshot without them would be worthless, and would push out a good one.
	if err := pki.Store(s.Dir.PKI()).CheckRoots(); err != nil {
		return nil, err
	}
	files, _, err := walk(dataPlaces(s.Dir), nil)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		content, err := os.ReadFile(f.path)
		if leadsNowhere(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		all = append(all, held{archive.Entry{Name: dataPrefix + strings.TrimPrefix(f.path, string(s.Dir)+"/"), Mode: f.mode}, content})
	}
	return all, nil
}

func fill(w *archive.Writer, db Database, keys []held, files []source) error {
	for _, key := range keys {
		if err := w.AddBytes(key.Entry, key.content); err != nil {
			return err
		}
	}
	for _, f := range files {
		content, err := textfile.Read(f.path, maxFileSize)
		if leadsNowhere(err) || len(content) > maxFileSize {
			continue // it has changed since it was listed
		}
		if err == nil {
			err = w.AddBytes(archive.Entry{Name: filesPrefix + f.path, Mode: f.mode}, content)
		}
		if err != nil {
			return err
		}
	}
	if err := w.Add(archive.Entry{Name: databaseName, Mode: 0o600, Size: db.Size}, db.Write); err != nil {
		return err
	}
	return w.Close()
}

func checkRoom(dir string, size int64) error {
	if err := datadir.MakeDir(dir, 0o700); err != nil {
		return err
	}
	free, err := datadir.Free(dir)
	if err == nil && free < size+spareRoom {
		return fmt.Errorf("%s has %d MiB free, and a snapshot may take %d and must leave %d; make room, or save to another disk", dir, free>>20, size>>20+1, spareRoom>>20)
	}
	return err
}

// counted also ends a long write with its context.
type counted struct {
	ctx   context.Context
	out   io.Writer
	total *int64
}

func (c counted) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.out.Write(p)
	*c.total += int64(n)
	return n, err
}
