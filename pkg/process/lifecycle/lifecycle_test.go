package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
)

// The tests run in synctest bubbles: time is virtual, and sleeps cost nothing.

const (
	startTimeout = time.Minute
	stopTimeout  = 9 * time.Second
)

// barrier is Graph.Barrier for dependencies that are given by name, and so may be wrong.
func barrier(name string, after ...string) Component {
	var g Graph
	g.Barrier(name)
	g.components[0].After = after
	return g.components[0]
}

type running struct {
	*Supervisor
	logs *logtest.Hook
	stop context.CancelFunc
	done chan error
}

func start(t *testing.T, components ...Component) running {
	t.Helper()
	log, logs := logtest.NewNullLogger()
	s, err := New(components, Options{Log: log, StartTimeout: startTimeout, StopTimeout: stopTimeout})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	r := running{s, logs, stop, make(chan error, 1)}
	go func() { r.done <- s.Run(ctx) }()
	synctest.Wait()
	return r
}

func (r running) wantStatus(t *testing.T, want ...Status) {
	t.Helper()
	synctest.Wait()
	if got := r.Status(t.Context()); !slices.Equal(got, want) {
		t.Errorf("status = %+v\n     want %+v", got, want)
	}
}

func (r running) logged(text string) bool {
	return slices.ContainsFunc(r.logs.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(e.Message, text) })
}

type journal struct {
	mu     sync.Mutex
	events []string
}

func (j *journal) add(event string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = append(j.events, event)
}

// slow takes the given time to start and again to stop.
func (j *journal) slow(name string, takes time.Duration, after ...string) Component {
	return Component{Name: name, After: after, Run: func(ctx context.Context, h *Handle) error {
		time.Sleep(takes)
		j.add("up " + name)
		h.Ready()
		<-ctx.Done()
		time.Sleep(takes)
		j.add("down " + name)
		return nil
	}}
}

func waiting(wait func(*Handle, context.Context, string, Probe) error, probe Probe) RunFunc {
	return func(ctx context.Context, h *Handle) error {
		if err := wait(h, ctx, "etcd", probe); err != nil {
			return err
		}
		h.Ready()
		<-ctx.Done()
		return nil
	}
}

var errRefused = errors.New("connection refused")

func refused(context.Context) error { return errRefused }

func TestStartsSideBySideInOrderAndStopsInReverse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		r := start(t,
			j.slow("base", time.Second),
			j.slow("left", 2*time.Second, "base"),
			j.slow("right", time.Second, "base"),
			barrier("both", "left", "right"),
			j.slow("top", time.Second, "both"),
		)
		time.Sleep(5 * time.Second)
		r.stop()
		if err := <-r.done; err != nil {
			t.Errorf("Run = %v", err)
		}
		want := []string{"up base", "up right", "up left", "up top", "down top", "down right", "down left", "down base"}
		if !slices.Equal(j.events, want) {
			t.Errorf("events = %v\n     want %v", j.events, want)
		}
	})
}

func TestFirstFailureIsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errDisk := errors.New("disk full")
		var j journal
		r := start(t,
			Component{Name: "symptom", Run: func(ctx context.Context, _ *Handle) error {
				<-ctx.Done()
				return errRefused
			}},
			Component{Name: "etcd", Run: func(context.Context, *Handle) error { return errDisk }},
			j.slow("apiserver", 0, "etcd"),
		)
		if err := <-r.done; !errors.Is(err, errDisk) || err.Error() != "etcd: disk full" {
			t.Errorf("Run = %v", err)
		}
		if len(j.events) > 0 {
			t.Errorf("a dependent of the failed component ran: %v", j.events)
		}
	})
}

func TestReturningEarlyIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, Component{Name: "quitter", Run: func(_ context.Context, h *Handle) error {
			h.Ready()
			return nil
		}})
		if err := <-r.done; err == nil || err.Error() != "quitter: stopped by itself" {
			t.Errorf("Run = %v", err)
		}
	})
}

func TestWaitExplainsItselfAndHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, Component{Name: "apiserver", Run: waiting((*Handle).Wait, refused)}, barrier("online", "apiserver"))
		time.Sleep(12 * time.Second)
		r.wantStatus(t,
			Status{"apiserver", Starting, "waiting for etcd (12s): connection refused"},
			Status{"online", Pending, "waiting for apiserver"},
		)
		if !r.logged("waiting for etcd (2s): connection refused") {
			t.Error("the wait was not logged")
		}
		want := "apiserver: not ready after 1m0s: waiting for etcd (1m0s): connection refused"
		if err := <-r.done; err == nil || err.Error() != want {
			t.Errorf("Run = %v, want %s", err, want)
		}
	})
}

func TestWaitForOthersGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		up := make(chan struct{})
		r := start(t, Component{Name: "join", Run: waiting((*Handle).WaitForOthers, Closed(up, errRefused))})
		time.Sleep(3 * time.Hour)
		r.wantStatus(t, Status{"join", Starting, "waiting for etcd (3h0m0s): connection refused"})
		close(up)
		time.Sleep(time.Hour)
		r.wantStatus(t, Status{"join", Ready, ""})
		r.stop()
		if err := <-r.done; err != nil {
			t.Errorf("Run = %v", err)
		}
	})
}

func TestDeadlineResumesAfterWaitingForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, Component{Name: "join", Run: func(ctx context.Context, h *Handle) error {
			if err := h.WaitForOthers(ctx, "a server", func(context.Context) error { return nil }); err != nil {
				return err
			}
			<-ctx.Done()
			return nil
		}})
		if err := <-r.done; err == nil || err.Error() != "join: not ready after 1m0s" {
			t.Errorf("Run = %v", err)
		}
	})
}

func TestDeadlineCountsFromTheLastHindrance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		serverBack := time.Now().Add(time.Hour + 10*time.Second)
		r := start(t, Component{Name: "kubelet", Run: waiting((*Handle).Wait, refused), Hindered: func() time.Time {
			return slices.MinFunc([]time.Time{time.Now(), serverBack}, time.Time.Compare)
		}})
		if err := <-r.done; err == nil || time.Since(serverBack) != startTimeout {
			t.Errorf("%s after the server was back, Run = %v", time.Since(serverBack), err)
		}
	})
}

func TestWaitAfterReadyShowsButNeverExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, Component{Name: "scheduler", Run: func(ctx context.Context, h *Handle) error {
			h.Ready()
			return h.Wait(ctx, "the lease", refused)
		}})
		time.Sleep(time.Hour)
		r.wantStatus(t, Status{"scheduler", Starting, "waiting for the lease (1h0m0s): connection refused"})
		r.stop()
		if err := <-r.done; err != nil {
			t.Errorf("Run = %v", err)
		}
	})
}

func TestStatusHidesSymptomsBehindTheirCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		checked := func(ctx context.Context, h *Handle) error {
			h.Check(func(context.Context) error {
				if broken.Load() {
					return errRefused
				}
				return nil
			})
			h.ReadyWith("a note")
			<-ctx.Done()
			return nil
		}
		r := start(t, Component{Name: "etcd", Run: checked}, Component{Name: "apiserver", After: []string{"etcd"}, Run: checked})
		r.wantStatus(t, Status{"etcd", Ready, "a note"}, Status{"apiserver", Ready, "a note"})
		broken.Store(true)
		r.wantStatus(t, Status{"etcd", Failing, "connection refused"}, Status{"apiserver", Pending, "waiting for etcd"})
		r.stop()
		<-r.done
	})
}

func TestStuckComponentDoesNotHoldUpTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		var j journal
		r := start(t, j.slow("etcd", 0), Component{Name: "stuck", After: []string{"etcd"}, Run: func(_ context.Context, h *Handle) error {
			h.Ready()
			<-release
			return nil
		}})
		began := time.Now()
		r.stop()
		if err := <-r.done; err != nil || time.Since(began) != stopTimeout {
			t.Errorf("Run = %v after %s", err, time.Since(began))
		}
		r.wantStatus(t, Status{"etcd", Stopped, ""}, Status{"stuck", Pending, "waiting for etcd"})
		if !r.logged("stuck did not stop within 9s") {
			t.Error("the stuck component was not named")
		}
	})
}

func TestServeReportsReadyAndReturnsTheServersError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listening, crash := make(chan struct{}), make(chan error)
		r := start(t, Component{Name: "web", Run: func(ctx context.Context, h *Handle) error {
			return h.Serve(ctx, "its port", Closed(listening, errRefused), func() error { return <-crash })
		}})
		r.wantStatus(t, Status{"web", Starting, "waiting for its port (0s): connection refused"})
		close(listening)
		time.Sleep(time.Second)
		r.wantStatus(t, Status{"web", Ready, ""})
		crash <- errors.New("boom")
		if err := <-r.done; err == nil || err.Error() != "web: boom" {
			t.Errorf("Run = %v", err)
		}
	})
}

func TestBadListsAreRefused(t *testing.T) {
	for want, components := range map[string][]Component{
		"listed twice":         {barrier("a"), barrier("a")},
		"not listed before it": {barrier("a", "b"), barrier("b", "a")},
	} {
		if _, err := New(components, Options{Log: logrus.New()}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New = %v, want %q", err, want)
		}
	}
}

func TestKeepIsReadyButWhileItCannotRepair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		r := start(t, Component{Name: "rules", Run: func(ctx context.Context, h *Handle) error {
			return h.Keep(ctx, "the kernel", time.Minute, func(context.Context) error {
				if broken.Load() {
					return errors.New("refused")
				}
				return nil
			}, func() string { return "in place" })
		}})
		r.wantStatus(t, Status{"rules", Ready, "in place"})
		broken.Store(true)
		time.Sleep(time.Minute)
		r.wantStatus(t, Status{"rules", Starting, "waiting for the kernel (0s): refused"})
		time.Sleep(2 * startTimeout)
		broken.Store(false)
		time.Sleep(maxPause)
		r.wantStatus(t, Status{"rules", Ready, "in place"})
		r.stop()
		if err := <-r.done; err != nil {
			t.Error(err)
		}
	})
}

func TestOnlyItsOwnProbeCallsForARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck error
		r := start(t, Component{Name: "a", Run: func(ctx context.Context, h *Handle) error {
			h.Check(func(context.Context) error { return errors.New("no quorum") })
			h.Alive(func(context.Context) error { return stuck })
			return h.Idle(ctx, "")
		}}, barrier("b", "a"))
		<-r.Passed("b")
		if err := r.Alive(t.Context()); err != nil {
			t.Error(err)
		}
		stuck = errors.New("stuck")
		if err := r.Alive(t.Context()); err == nil || err.Error() != "a: stuck" {
			t.Error(err)
		}
		r.stop()
		<-r.done
	})
}
