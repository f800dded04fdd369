// Package clock tells when the machine's clock is wrong, and when it has been set.
package clock

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// slack is what a clock may lose unnoticed. Certificates are backdated by as much.
	slack = time.Hour
	// longestLife is how long after its making this release is believed to run.
	longestLife = 20
)

// floor is a day that had passed when this release was made.
var floor = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)

// Doubt says why the clock looks wrong, or is empty. lastSeen is a time that it has shown before, or zero.
func Doubt(now, lastSeen time.Time) string {
	says := "the clock says " + now.UTC().Format(time.RFC3339)
	switch {
	case now.Before(floor):
		return says + ", which is before this release was made"
	case now.After(floor.AddDate(longestLife, 0, 0)):
		return fmt.Sprintf("%s, which is over %d years after this release was made", says, longestLife)
	case now.Add(slack).Before(lastSeen):
		return fmt.Sprintf("%s, and at the last start it said %s", says, lastSeen.UTC().Format(time.RFC3339))
	}
	return ""
}

// Synchronized tells whether a time service has told the kernel that the clock is right.
func Synchronized() bool {
	state, err := unix.Adjtimex(new(unix.Timex))
	return err == nil && state != unix.TIME_ERROR
}
