package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
)

// Options configures a Supervisor.
type Options struct {
	Log *logrus.Logger
	// StartTimeout is how long a component has from its start to being ready, not counting waits on other machines.
	StartTimeout time.Duration
	// StopTimeout bounds the whole shutdown. After two thirds of it, all components are cancelled at once, so that a
	// stuck component can't keep the rest from closing.
	StopTimeout time.Duration
}

// Supervisor runs a list of components, once.
type Supervisor struct {
	opts     Options
	handles  []*Handle
	byName   map[string]*Handle
	nearest  map[string][]string
	failed   chan error // holds the first failure only
	stopping chan struct{}
}

// New checks the list and returns its supervisor.
func New(components []Component, opts Options) (*Supervisor, error) {
	s := &Supervisor{
		opts: opts, byName: map[string]*Handle{}, nearest: Nearest(components),
		failed: make(chan error, 1), stopping: make(chan struct{}),
	}
	for _, c := range components {
		if s.byName[c.Name] != nil {
			return nil, fmt.Errorf("component %q is listed twice", c.Name)
		}
		h := newHandle(c, s)
		for _, name := range c.After {
			dependency := s.byName[name]
			if dependency == nil {
				return nil, fmt.Errorf("component %q starts after %q, which is not listed before it", c.Name, name)
			}
			dependency.dependents = append(dependency.dependents, h)
		}
		s.handles, s.byName[c.Name] = append(s.handles, h), h
	}
	return s, nil
}

// Stopping is closed when the shutdown begins.
func (s *Supervisor) Stopping() <-chan struct{} { return s.stopping }

// Run starts each component as soon as its dependencies are ready, and stops them all in reverse when ctx ends or one
// fails. It returns the first failure. Errors that components return while stopping are logged, not returned.
func (s *Supervisor) Run(ctx context.Context) error {
	// Components must outlive ctx: each is cancelled in its turn.
	all, cancelAll := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelAll()
	for _, h := range s.handles {
		own, cancel := context.WithCancel(all)
		go s.run(own, h)
		go func() {
			defer cancel()
			<-s.stopping
			for _, dependent := range h.dependents {
				select {
				case <-dependent.returned:
				case <-all.Done():
				}
			}
		}()
	}

	var cause error
	select {
	case <-ctx.Done():
	case cause = <-s.failed:
	}
	log := s.opts.Log.WithField("component", "supervisor")
	if cause == nil {
		log.Info("stopping")
	} else {
		log.Info("stopping: ", cause)
	}
	close(s.stopping)
	defer time.AfterFunc(s.opts.StopTimeout*2/3, cancelAll).Stop()
	if stuck := s.awaitStop(); len(stuck) > 0 {
		log.Warnf("%s did not stop within %s", strings.Join(stuck, ", "), s.opts.StopTimeout)
	}
	return cause
}

func (s *Supervisor) run(ctx context.Context, h *Handle) {
	defer h.end()
	for _, name := range h.component.After {
		select {
		case <-s.byName[name].firstReady:
		case <-s.stopping:
			return
		}
	}
	fail := func(err error) {
		select {
		case s.failed <- fmt.Errorf("%s: %w", h.component.Name, err):
		default:
		}
	}
	h.begin(fail)
	err := h.component.Run(ctx, h)
	switch {
	case ctx.Err() == nil && err == nil:
		fail(errors.New("stopped by itself"))
	case ctx.Err() == nil:
		fail(err)
	case err != nil && !errors.Is(err, context.Canceled):
		h.Log.WithError(err).Warn("error while stopping")
	default:
		h.Log.Debug("stopped")
	}
}

// awaitStop returns the components that are still running at the timeout.
func (s *Supervisor) awaitStop() (stuck []string) {
	timeout, cancel := context.WithTimeout(context.Background(), s.opts.StopTimeout)
	defer cancel()
	for _, h := range s.handles {
		select {
		case <-h.returned:
		case <-timeout.Done():
		}
	}
	for _, h := range s.handles {
		select {
		case <-h.returned:
		default:
			stuck = append(stuck, h.component.Name)
		}
	}
	return stuck
}
