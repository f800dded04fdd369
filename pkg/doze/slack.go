package doze

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// slack is how late the kernel may fire the calling thread's timers.
func slack() (time.Duration, error) {
	nanoseconds, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	return time.Duration(nanoseconds), err
}

// setSlack sets that of every thread. syscall.AllThreadsSyscall would stop
// the whole process for as long as one thread hangs on a dead mount.
func setSlack(to time.Duration) error {
	// A thread that begins meanwhile has its maker's, so look until there is no new one.
	for done, found := map[string]bool{}, true; found; {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		found = false
		for _, thread := range threads {
			if id := thread.Name(); !done[id] {
				done[id], found = true, true
				err := os.WriteFile("/proc/"+id+"/timerslack_ns", strconv.AppendInt(nil, to.Nanoseconds(), 10), 0)
				if hasEnded := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH); err != nil && !hasEnded {
					return err
				}
			}
		}
	}
	return nil
}
