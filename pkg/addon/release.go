package addon

import (
	"context"
	"errors"
)

// PruneRoute is where the status socket takes `appliance addon prune`.
const PruneRoute = "/addons/prune"

// Prune confirms the removal of the named files whose objects are held back, or of all such files. It returns the
// files, whose objects are then pruned like any others.
func (m *Manager) Prune(ctx context.Context, names []string) (files []string, err error) {
	if m.opts.Disabled {
		return nil, errors.New("nothing is pruned while addon-manager is disabled")
	}
	done := make(chan struct{})
	release := func() {
		defer close(done)
		files, err = m.sources.release(names)
	}
	select {
	case m.sources.calls <- release:
		<-done
		return files, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
