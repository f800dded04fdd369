package helm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"appliance/pkg/base/backoff"
)

func running() progress { return progress{stamp: "any", backoff: backoff.New(firstRetry, lastRetry)} }

// pauseAfter finishes a job while the clock stands still, and returns the time until its next attempt.
func pauseAfter(t *testing.T, p *progress, outcome error) (pause time.Duration) {
	synctest.Test(t, func(*testing.T) {
		p.finish(outcome)
		pause = time.Until(p.retry)
	})
	return pause
}

func TestAWorkersDeathIsExplainedAndNotRepeatedSoon(t *testing.T) {
	for stderr, want := range map[string]string{
		"fatal error: too many address space collisions for -race mode\n":                          "rendering exceeded the memory limit of 512 MiB",
		"runtime: out of memory: cannot allocate 4194304-byte block\nfatal error: out of memory\n": "rendering exceeded the memory limit of 512 MiB",
		"runtime: goroutine stack exceeds 1000000000-byte limit\nfatal error: stack overflow\n":    "crashed while rendering: fatal error: stack overflow",
		"": "ended (signal: killed)",
	} {
		err := causeOfDeath(stderr, "signal: killed", "rendering", leastMemory)
		p := running()
		pause := pauseAfter(t, &p, errors.Join(fmt.Errorf("uninstalling: %w", err)))
		if !strings.Contains(err.Error(), want) || pause != lastRetry {
			t.Errorf("%q: got %q, and a pause of %s", stderr, err, pause)
		}
	}
}

func TestOtherFailuresAreRetriedSoonAndCancellationIsNone(t *testing.T) {
	failed, cancelled := running(), progress{}
	if pauseAfter(t, &failed, io.EOF) != firstRetry || failed.failure == nil {
		t.Errorf("got %+v", failed)
	}
	if cancelled.finish(context.Canceled); cancelled.failure != nil {
		t.Errorf("got %+v", cancelled)
	}
}

func TestASilentRepositoryExceedsTheTimeLimit(t *testing.T) {
	s := supervisor{timeout: time.Millisecond}
	_, err := s.awaitReport(&process{}, report{Phase: phaseFetching, Activity: "fetching"})
	if cause, ok := errors.AsType[failure](err); !ok || cause.costly || !strings.Contains(err.Error(), "fetching exceeded the time limit of 1ms") {
		t.Errorf("got %#v", err)
	}
}

func TestProgressHidesNoResult(t *testing.T) {
	const yes, no = metav1.ConditionTrue, metav1.ConditionFalse
	for _, c := range []struct {
		ready, failed metav1.ConditionStatus
		edits         int64
		next          phase
		want          string
	}{
		{yes, no, 0, phaseQueued, "True result"},
		{yes, no, 1, phaseQueued, "Unknown busy"},
		{yes, no, 0, phaseRendering, "Unknown busy"},
		{no, yes, 0, phaseRendering, "False result"},
		{no, yes, 0, phaseWaiting, "False busy; the last attempt failed: result"},
		{no, yes, 1, phaseWaiting, "Unknown busy"},
	} {
		var chart helmChart
		chart.setCondition(conditionReady, c.ready, "Any", "result")
		chart.setCondition(conditionFailed, c.failed, "Any", "result")
		chart.Generation += c.edits
		chart.setProgress(report{Phase: c.next, Activity: "busy"})
		if ready := chart.condition(conditionReady); ready == nil || string(ready.Status)+" "+ready.Message != c.want {
			t.Errorf("%+v: got %+v", c, ready)
		}
	}
}
