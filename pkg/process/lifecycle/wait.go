package lifecycle

import (
	"context"
	"fmt"
	"sync"
	"time"

	"appliance/pkg/base/backoff"
)

const (
	// The pause between probes is a twentieth of the time waited so far: a short wait ends promptly and a long one
	// stays cheap.
	pauseDivisor = 20
	minPause     = 10 * time.Millisecond
	maxPause     = 2 * time.Second

	probeTimeout = 30 * time.Second

	// A wait is logged after firstNotice, then at doubling intervals.
	firstNotice  = 2 * time.Second
	maxNoticeGap = time.Minute
)

type wait struct {
	what    string
	since   time.Time
	lastSaw error
}

func (w *wait) String() string {
	text := fmt.Sprintf("waiting for %s (%s)", w.what, time.Since(w.since).Round(time.Second))
	if w.lastSaw != nil {
		text += ": " + w.lastSaw.Error()
	}
	return text
}

// Wait polls probe until it passes or ctx ends. It is for waiting on parts of this process, so the start deadline
// applies until the component is first ready. A component waits for one thing at a time, and calls Ready afterwards.
func (h *Handle) Wait(ctx context.Context, what string, probe Probe) error {
	w := h.enter(what)
	defer h.leave()
	notice := firstNotice
	for {
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(probeCtx)
		cancel()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		h.mu.Lock()
		w.lastSaw = err
		h.mu.Unlock()

		waited := time.Since(w.since)
		if waited >= notice {
			h.Log.Info(w)
			notice = waited + min(waited, maxNoticeGap)
		}
		if !backoff.Sleep(ctx, min(max(waited/pauseDivisor, minPause), maxPause)) {
			return context.Cause(ctx)
		}
	}
}

// WaitForOthers is like Wait, for conditions that depend on other machines or on people. It has no deadline, and the
// component's start deadline begins again when it returns.
func (h *Handle) WaitForOthers(ctx context.Context, what string, probe Probe) error {
	h.withDeadline(func(t *time.Timer) { t.Stop() })
	defer h.withDeadline(func(t *time.Timer) { t.Reset(h.startTimeout()) })
	return h.Wait(ctx, what, probe)
}

func (h *Handle) withDeadline(change func(*time.Timer)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.deadline != nil {
		change(h.deadline)
	}
}

func (h *Handle) enter(what string) *wait {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wait = &wait{what: what, since: time.Now()}
	if h.state == Ready {
		h.state, h.since = Starting, h.wait.since
	}
	return h.wait
}

func (h *Handle) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wait = nil
}

// Closed returns a probe that fails with pending until done is closed.
func Closed(done <-chan struct{}, pending error) Probe {
	return func(context.Context) error {
		select {
		case <-done:
			return nil
		default:
			return pending
		}
	}
}

// Serve runs a blocking server, and reports ready once probe passes. It returns serve's error.
func (h *Handle) Serve(ctx context.Context, what string, probe Probe, serve func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	var waiter sync.WaitGroup
	defer waiter.Wait()
	defer cancel()
	waiter.Go(func() {
		if h.Wait(ctx, what, probe) == nil {
			h.Ready()
		}
	})
	return serve()
}

// Keep calls ensure at each interval until ctx ends. The component is ready, with the current note, except while ensure
// is failing.
func (h *Handle) Keep(ctx context.Context, what string, interval time.Duration, ensure Probe, note func() string) error {
	for {
		if ensure(ctx) != nil {
			if err := h.Wait(ctx, what, ensure); err != nil {
				return err
			}
		}
		h.ReadyWith(note())
		if !backoff.Sleep(ctx, interval) {
			return nil
		}
	}
}
