// Package doze lets the timers of a quiet process fire together, and on one core. Upstream has
// hundreds that tick with nothing to do, and waking for each costs more than all that they run.
package doze

import (
	"context"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	// lateness is how long the kernel may put a timer off. Packets and disks wake the process at once.
	lateness = 20 * time.Millisecond
	// lookEvery is also how long a dozing process may take to start a program.
	lookEvery = 50 * time.Millisecond
)

// Begin dozes whenever the process is quiet. Call end before an exec, as the next program would go on dozing.
func Begin(log logrus.FieldLogger) (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := run(ctx); err != nil {
			log.WithError(err).Debug("timers stay exact while the process is quiet")
		}
	}()
	return func() {
		cancel()
		<-ended
	}
}

func run(ctx context.Context) error {
	usual, err := slack()
	if err != nil || usual >= lateness {
		return err
	}
	// Without CAP_SYS_NICE, a thread may set only its own.
	if err := setSlack(usual); err != nil {
		return err
	}
	for {
		before := used()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(window):
		}
		if !used().isWorkSince(before) {
			nap(ctx, usual)
		}
	}
}

// nap lasts until there is work. A child would inherit the slack, and a shim would hand it on
// to its containers, so no fork gets its lock until every thread is as it was.
func nap(ctx context.Context, usual time.Duration) {
	// With a second core, each goroutine that wakes another also wakes a thread to look for it.
	// A change of their number waits for the collector, so it is made outside the forks' lock.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
		defer runtime.SetDefaultGOMAXPROCS()
	}
	if !syscall.ForkLock.TryRLock() {
		return
	}
	defer syscall.ForkLock.RUnlock()
	if setSlack(lateness) == nil {
		awaitWork(ctx)
	}
	// It has worked before, so the process is short of descriptors or memory. Then a fork would fail too.
	for setSlack(usual) != nil && ctx.Err() == nil {
		time.Sleep(lookEvery)
	}
}

func awaitWork(ctx context.Context) {
	before, since := used(), time.Now()
	for tick := time.Tick(lookEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		now := used()
		if now.isWorkSince(before) || isForkWaiting() {
			return
		}
		if time.Since(since) > window {
			before, since = now, time.Now()
		}
	}
}

// isForkWaiting relies on sync.RWMutex, where a writer that waits keeps new readers out.
func isForkWaiting() bool {
	if !syscall.ForkLock.TryRLock() {
		return true
	}
	syscall.ForkLock.RUnlock()
	return false
}
