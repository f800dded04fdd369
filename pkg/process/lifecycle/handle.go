package lifecycle

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// Probe checks a condition once. Its error describes what it found instead.
type Probe func(ctx context.Context) error

// Handle is how a running component reports on itself.
type Handle struct {
	// Log carries the component's name.
	Log *logrus.Entry

	component  Component
	supervisor *Supervisor
	dependents []*Handle
	firstReady chan struct{}
	returned   chan struct{}

	mu       sync.Mutex
	state    State
	since    time.Time
	wait     *wait
	note     string
	check    Probe
	alive    Probe
	deadline *time.Timer // nil before the start and once ready
}

func newHandle(c Component, s *Supervisor) *Handle {
	return &Handle{
		Log:        s.opts.Log.WithField("component", c.Name),
		component:  c,
		supervisor: s,
		firstReady: make(chan struct{}),
		returned:   make(chan struct{}),
		state:      Pending,
	}
}

func (h *Handle) startTimeout() time.Duration { return h.supervisor.opts.StartTimeout }

// Ready reports that the component works. The first call lets its dependents start, and a later call ends a wait.
func (h *Handle) Ready() { h.ReadyWith("") }

// ReadyWith is Ready with a remark that the status shows beside it.
func (h *Handle) ReadyWith(note string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.state == Stopped || h.state == Ready && h.note == note {
		return
	}
	log := h.Log
	if h.state != Ready {
		log = log.WithField("took", time.Since(h.since).Round(time.Millisecond).String())
	}
	h.state, h.note = Ready, note
	if note == "" {
		log.Info("ready")
	} else {
		log.Info("ready: ", note)
	}
	if h.deadline != nil {
		h.deadline.Stop()
		h.deadline = nil
		close(h.firstReady)
	}
}

// Idle reports ready with an optional note, and blocks until ctx ends. A component calls it when its work is done.
func (h *Handle) Idle(ctx context.Context, note string) error {
	h.ReadyWith(note)
	<-ctx.Done()
	return nil
}

// Check sets the probe that tells whether a ready component still works. It runs only when the status is asked for, so
// it costs nothing while idle.
func (h *Handle) Check(probe Probe) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.check = probe
}

// Alive sets the liveness probe. A lasting failure restarts the process, so the probe must not depend on other
// machines.
func (h *Handle) Alive(probe Probe) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.alive = probe
}

// begin records the start, and calls overdue if the component isn't ready in time.
func (h *Handle) begin(overdue func(error)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.state, h.since = Starting, time.Now()
	h.deadline = time.AfterFunc(h.startTimeout(), func() {
		if err := h.overdue(); err != nil {
			overdue(err)
		}
	})
}

func (h *Handle) overdue() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.deadline == nil {
		return nil
	}
	if hindered := h.component.Hindered; hindered != nil {
		if left := time.Until(hindered().Add(h.startTimeout())); left > 0 {
			h.deadline.Reset(left)
			return nil
		}
	}
	if h.wait == nil {
		return fmt.Errorf("not ready after %s", h.startTimeout())
	}
	return fmt.Errorf("not ready after %s: %s", h.startTimeout(), h.wait)
}

func (h *Handle) end() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.state = Stopped
	if h.deadline != nil {
		h.deadline.Stop()
		h.deadline = nil
	}
	close(h.returned)
}
