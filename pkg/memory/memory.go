// Package memory keeps the process small: it gives back what only the start needed, and follows the machine's size.
package memory

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"appliance/pkg/lifecycle"
)

const (
	// These are how far the heap may grow past what is live. Go's 100 leaves about as
	// much garbage as there is cache, and 40 costs a busy process a third of its time.
	quietGCPercent, busyGCPercent = 40, 100
	// busyRate is in bytes allocated in a second. Below it, collections cost a few percent of a core.
	busyRate = 10e6
	// settleAfter lets the first pods start, and the controllers' first rounds end.
	settleAfter = 30 * time.Second
)

// Run is the component. It comes last, so that it doesn't slow the start.
func Run(ctx context.Context, h *lifecycle.Handle) error {
	h.Ready()
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(settleAfter):
	}
	shrink()
	if err := unmapProgram(); err != nil {
		h.Log.WithError(err).Debug("the binary's pages stay mapped")
	}
	// busy is nil while the process is quiet, and else tells when it has been for long enough.
	var busy <-chan time.Time
	for tick, before := time.Tick(time.Second), Allocated(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-busy:
			busy = nil
			shrink()
		case <-tick:
			now := Allocated()
			if now-before > busyRate {
				if busy == nil {
					setGCPercent(busyGCPercent)
				}
				busy = time.After(settleAfter)
			}
			before = now
		}
	}
}

// Allocated counts the bytes that the process has ever allocated, by which its load shows.
func Allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

func shrink() {
	setGCPercent(quietGCPercent)
	// What a sync.Pool holds outlasts one collection.
	debug.FreeOSMemory()
	debug.FreeOSMemory()
}

// unmapProgram lets go of the binary's pages. A start reads the payload and runs
// the set-up of every package, and most of that is never touched again. The pages
// stay in the kernel's cache, as the first to go, and those in use are mapped
// again at no cost in I/O.
func unmapProgram() error {
	program, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return err
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return err
	}
	for _, m := range unchanged(string(smaps), program) {
		for _, advice := range []uintptr{unix.MADV_COLD, unix.MADV_DONTNEED} {
			if _, _, errno := unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, advice); errno != 0 {
				return errno
			}
		}
	}
	return nil
}

type mapping struct{ start, end uintptr }

// unchanged finds the read-only mappings of a file that hold nothing but its own
// bytes. A loader or a debugger may have written to others, and that would be lost.
func unchanged(smaps, file string) (found []mapping) {
	var current mapping
	candidate := false
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			candidate = err == nil && strings.HasPrefix(fields[1], "r-") && strings.HasSuffix(line, " "+file+"\n")
		case candidate && fields[0] == "Anonymous:" && fields[1] == "0":
			found = append(found, current)
		}
	}
	return found
}
