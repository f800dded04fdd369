// Package lifecycle starts components in dependency order, reports what each is waiting for, and stops them in reverse
// order. It knows nothing of Kubernetes.
package lifecycle

import (
	"context"
	"time"
)

// RunFunc is the contract of every component: call h.Ready once it works, and run until ctx ends. Returning earlier,
// even with nil, is a failure.
type RunFunc func(ctx context.Context, h *Handle) error

// Component is one part of a role.
type Component struct {
	Name string
	// After names the components that must be ready before this one starts, and that keep running until it has stopped.
	// They must come earlier in the list, which rules out cycles.
	After []string
	Run   RunFunc
	// Hindered, if set, returns when another machine last kept the component from working. The start deadline counts
	// from that time.
	Hindered func() time.Time
}
