// Package images imports the built-in images, and the archives in the images
// directory, into containerd.
package images

import (
	"context"
	"errors"
	"fmt"
	"time"

	containerd "github.com/containerd/containerd/v2/client"

	"appliance/pkg/datadir"
	"appliance/pkg/lifecycle"
	"appliance/pkg/node/payload"
)

// lookEvery paces the looks at the directory. Looking, unlike inotify, also
// works when it is replaced, mounted over or on another machine.
const lookEvery = 2 * time.Second

// Options configures the importer.
type Options struct {
	// Socket, Namespace and Snapshotter are containerd's.
	Socket, Namespace, Snapshotter string
	// Dir holds the user's archives.
	Dir string
}

// Run is the component. It is ready when all that was there at the start is in,
// so that no pod tries to pull what is about to arrive.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	client, err := containerd.New(opts.Socket, containerd.WithDefaultNamespace(opts.Namespace))
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // every import has ended by then
	store := store{client: client, namespace: opts.Namespace, snapshotter: opts.Snapshotter}
	if err := importBuiltin(ctx, store); err != nil {
		return err
	}
	if err := datadir.MakeDir(opts.Dir, 0o755); err != nil {
		return err
	}

	dir := newDirectory(opts.Dir, h.Log, store.ensure)
	first := make(chan struct{})
	go func() {
		defer close(first)
		dir.look(ctx, time.Now())
	}()
	// Gigabytes on a slow card take longer than any deadline.
	err = h.WaitForOthers(ctx, "the archives in "+opts.Dir, lifecycle.Closed(first, errors.New("they are being imported")))
	<-first
	if err != nil {
		return err
	}
	for {
		h.ReadyWith(dir.problems())
		select {
		case <-ctx.Done():
			return nil
		case now := <-time.After(lookEvery):
			dir.look(ctx, now)
		}
	}
}

func importBuiltin(ctx context.Context, store store) error {
	files, err := payload.Images()
	if err != nil {
		return err
	}
	for _, file := range files {
		if _, err := store.ensure(ctx, archive{name: "builtin/" + file.Name, version: file.Digest, open: file.Open}); err != nil {
			return fmt.Errorf("importing the built-in image %s: %w", file.Name, err)
		}
	}
	return nil
}
