package addon

import (
	"context"
	"errors"
	"slices"
	"time"

	"appliance/pkg/addon/cluster"
	"appliance/pkg/addon/folder"
	"appliance/pkg/addon/manifest"
	"appliance/pkg/corefile"
	"appliance/pkg/filewatch"
	"appliance/pkg/textfile"
)

// grace is how long an object must be missing from the files before it is pruned. An
// editor's save, a checkout and an `rm -r` all pass through states that nobody meant.
const grace = time.Second

const corefileSource = "corefile"

// snapshot is one look at all sources.
type snapshot struct {
	began, ended time.Time
	// full asks for every object to be compared with the cluster.
	full   bool
	addons []*addon
	// directory and tokens are the Sources that this server's files have now. The first
	// is empty if the directory can't be read.
	directory, tokens string
	directoryErr      error
}

// sources reads the manifests.
type sources struct {
	Options
	reader folder.Reader
	// rendered are the built-in addons, as last filled.
	rendered []*addon
	filled   filling
	// again asks for one more look, a grace after the last.
	again chan struct{}
}

func newSources(opts Options) *sources {
	return &sources{Options: opts, reader: folder.Reader{Dir: opts.Dir, Mark: true}, again: make(chan struct{}, 1)}
}

// follow looks whenever there may be something new, until ctx ends.
func (s *sources) follow(ctx context.Context, tell func(snapshot)) error {
	watcher := filewatch.New()
	defer watcher.Close()
	passes := time.Tick(s.Interval)
	// The look after a change is where the reader finds the directory at rest, and marks it.
	for full, changed := true, true; ; {
		seen, paths, err := s.look(ctx, full)
		if err != nil || ctx.Err() != nil {
			return err
		}
		watcher.Set(paths)
		tell(seen)
		var soon <-chan time.Time
		if changed || slices.ContainsFunc(seen.addons, func(a *addon) bool { return a.busy }) {
			soon = time.After(grace)
		}
		full, changed = false, false
		for waiting := true; waiting; {
			waiting = false
			select {
			case <-ctx.Done():
				return nil
			case <-s.again:
				soon, waiting = time.After(time.Until(seen.ended.Add(grace))), true
			case <-soon:
			case <-watcher.Changed():
				changed = true
			case <-passes:
				full = true
			}
		}
	}
}

// look also gives the paths that it depends on.
func (s *sources) look(ctx context.Context, full bool) (seen snapshot, paths []string, err error) {
	seen = snapshot{began: time.Now(), full: full, tokens: s.ServerID + "/tokens"}
	if seen.addons, err = s.builtins(ctx); err != nil {
		return seen, nil, err
	}
	if s.Tokens.File != "" {
		seen.addons = append(seen.addons, readTokens(seen.tokens, s.Tokens))
	}
	if s.Dir != "" {
		if full {
			s.reader.Forget()
		}
		listing := s.reader.Read()
		if paths, seen.directoryErr = listing.Paths, listing.Err; listing.Err == nil {
			seen.directory = s.ServerID + "/" + listing.ID
		}
		for _, file := range listing.Files {
			seen.addons = append(seen.addons, fromFile(seen.directory, file))
		}
	}
	seen.ended = time.Now()
	return seen, slices.Concat(paths, slices.DeleteFunc([]string{s.Corefile, s.Tokens.File, s.Values.Dashboard.CertFile}, func(p string) bool { return p == "" })), nil
}

// builtins has the last good Corefile stand in for one that is refused. If this process
// has seen none, that in the cluster stays, and the default is made if there is none.
func (s *sources) builtins(ctx context.Context) ([]*addon, error) {
	values := filling{Values: s.Values, DashboardPair: s.Values.Dashboard.readPair(s.filled.DashboardPair)}
	var refused []*addon
	if s.Corefile != "" && !s.Values.CoreDNS.Disabled {
		if custom, err := corefile.Read(ctx, s.Corefile, s.Values.CoreDNS.Image == ""); err == nil {
			values.Custom = custom
		} else {
			values.Custom, refused = s.filled.Custom, []*addon{refusedFile(corefileSource, s.Corefile, err)}
			values.holdDNS = values.Custom.Text == ""
		}
	}
	if s.rendered == nil || values != s.filled {
		addons, err := builtins(values)
		if err != nil {
			return nil, err
		}
		s.rendered, s.filled = addons, values
	}
	return slices.Concat(s.rendered, refused), nil
}

// refusedFile stands for a Corefile or a token file that can't be used.
func refusedFile(source, path string, err error) *addon {
	a := &addon{Origin: cluster.Origin{Source: source, File: path}, unread: true, busy: errors.Is(err, filewatch.ErrBeingWritten)}
	if mistake, ok := errors.AsType[textfile.Mistake](err); ok {
		a.mistakes = []manifest.Mistake{manifest.Mistake(mistake)}
	} else if !a.busy {
		a.mistakes = []manifest.Mistake{{Cause: err.Error()}}
	}
	return a
}
