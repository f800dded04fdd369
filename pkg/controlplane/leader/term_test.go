package leader

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"appliance/pkg/process/lifecycle"
	"appliance/pkg/process/logging"
)

func supervise(t *testing.T, run lifecycle.RunFunc) (*lifecycle.Supervisor, <-chan error) {
	t.Helper()
	s, err := lifecycle.New([]lifecycle.Component{{Name: "work", Run: run}},
		lifecycle.Options{Log: logging.New(io.Discard, logging.Options{}), StartTimeout: time.Minute, StopTimeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- s.Run(t.Context()) }()
	return s, ended
}

func TestWorkFollowsTermsAndNeverOverlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts atomic.Int32
		mayStop := make(chan struct{})
		e := new(Election)
		s, ended := supervise(t, e.Lead(func(ctx context.Context, h *lifecycle.Handle) error {
			starts.Add(1)
			h.Ready()
			<-ctx.Done()
			<-mayStop
			return errors.New("stopped untidily")
		}))
		expect := func(when string, wantStarts int32, wantDetail string) {
			t.Helper()
			synctest.Wait()
			got := s.Status(t.Context())[0]
			if starts.Load() != wantStarts || got.State != lifecycle.Ready || got.Detail != wantDetail || len(ended) > 0 {
				t.Fatalf("%s: %d starts, %+v, %d exits", when, starts.Load(), got, len(ended))
			}
		}
		win := func() context.CancelFunc {
			term, lose := context.WithCancel(t.Context())
			e.term.Set(term)
			return lose
		}

		expect("before any term", 0, "standing by")
		lose := win()
		expect("in the first term", 1, "")
		lose()
		lose = win()
		expect("while the first run is stopping", 1, "")
		close(mayStop)
		expect("in the second term", 2, "")
		lose()
		expect("after it", 2, "standing by")
	})
}

func TestFailureDuringATermIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		e := new(Election)
		e.term.Set(t.Context())
		_, ended := supervise(t, e.Lead(func(context.Context, *lifecycle.Handle) error { return broken }))
		if err := <-ended; !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	})
}
