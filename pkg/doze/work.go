package doze

import (
	"time"

	"golang.org/x/sys/unix"

	"appliance/pkg/memory"
)

const (
	window = 2 * time.Second
	// busyBytes, allocated within one window, are work. An idle server allocates a fifth of that.
	busyBytes = 10e6
	// So is busyTime on the CPU: a stream, or an image that is unpacked, allocates little.
	busyTime = window / 2
)

// usage is the process's since its start.
type usage struct {
	bytes uint64
	cpu   time.Duration
}

func used() usage {
	var cpu unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &cpu) // Linux has had it since 2.6.12
	return usage{memory.Allocated(), time.Duration(cpu.Nano())}
}

func (u usage) isWorkSince(before usage) bool {
	return u.bytes-before.bytes >= busyBytes || u.cpu-before.cpu >= busyTime
}
