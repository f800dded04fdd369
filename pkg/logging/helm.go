package logging

import (
	"log/slog"
	"runtime"
	"strings"
)

// quotesChart knows what Helm writes to the process's own loggers. That quotes charts' values, which may be secrets.
func quotesChart(record slog.Record) bool {
	// A record that comes by way of the standard library's log doesn't name its caller.
	var counters [8]uintptr
	frames := runtime.CallersFrames(counters[:runtime.Callers(3, counters[:])])
	for more := record.Level <= slog.LevelWarn; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasPrefix(frame.Function, "helm.sh/") {
			return true
		}
	}
	return false
}
