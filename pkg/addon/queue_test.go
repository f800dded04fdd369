package addon

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"appliance/pkg/addon/cluster"
)

var dawn = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func queueOf(addons ...*addon) *queue {
	q := newQueue()
	q.last = stageOrdinary
	for _, g := range planOf(addons...).goals {
		q.put(*g)
	}
	return &q
}

func wantStart(t *testing.T, q *queue, now time.Time, want ...string) ([]item, time.Time) {
	t.Helper()
	start, wake := q.take(now)
	var got []string
	for _, it := range start {
		got = append(got, it.Key.Name)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("after %s it starts %q, want %q", now.Sub(dawn), got, want)
	}
	return start, wake
}

func TestStagesAndNeedsComeInOrderEvenIfTheyFail(t *testing.T) {
	q := queueOf(
		file("a.yaml", "v1 ConfigMap shop/inside"),
		file("admission-controls/a.yaml", "v1 LimitRange limits"),
		file("b.yaml", "v1 Namespace shop", "v1 ConfigMap second"),
		file("bootstrap/a.yaml", "v1 ConfigMap early"),
	)
	for _, round := range [][]string{{"early"}, {"limits"}, {"shop"}, {"inside", "second"}, nil} {
		start, _ := wantStart(t, q, dawn, round...)
		wantStart(t, q, dawn)
		for _, it := range start {
			q.finish(it.Key, cluster.Live{}, errors.New("refused"), dawn)
		}
	}
}

func TestAHungRequestHoldsUpOnlyItsFile(t *testing.T) {
	q := queueOf(file("a.yaml", "v1 ConfigMap other"), file("bootstrap/a.yaml", "v1 ConfigMap hung", "v1 ConfigMap behind"))
	_, wake := wantStart(t, q, dawn, "hung")
	wantStart(t, q, wake.Add(-1))
	wantStart(t, q, wake, "other")
}

func TestRetriesBackOffToALimit(t *testing.T) {
	q, now := queueOf(file("a.yaml", "v1 ConfigMap bad")), dawn
	var pauses []time.Duration
	for range 100 {
		start, _ := wantStart(t, q, now, "bad")
		q.finish(start[0].Key, cluster.Live{}, errors.New("refused"), now)
		_, wake := wantStart(t, q, now)
		pauses, now = append(pauses, wake.Sub(now)), wake
	}
	if got := fmt.Sprint(slices.Compact(pauses)); got != "[250ms 500ms 1s 2s 4s 8s 16s 30s]" {
		t.Errorf("the pauses are %s", got)
	}
}

func TestAGoalThatChangesWhileItRunsRunsAgain(t *testing.T) {
	q := queueOf(file("a.yaml", "v1 ConfigMap moved"))
	start, _ := wantStart(t, q, dawn, "moved")
	q.put(*planOf(file("b.yaml", "v1 ConfigMap moved")).goals[0])
	wantStart(t, q, dawn)
	if it := q.finish(start[0].Key, cluster.Live{}, nil, dawn); it != nil {
		t.Error("the old goal's result counts for the new")
	}
	wantStart(t, q, dawn, "moved")
}

func TestOnlyALongFightSlowsRepairs(t *testing.T) {
	q, now := queueOf(file("a.yaml", "v1 ConfigMap fought")), dawn
	repair := func() time.Duration {
		start, _ := wantStart(t, q, now, "fought")
		q.urgent(q.finish(start[0].Key, cluster.Live{Written: true}, nil, now))
		_, wake := wantStart(t, q, now)
		return wake.Sub(now)
	}
	for range 100 {
		now = now.Add(repair())
	}
	if took := now.Sub(dawn); took != 61*time.Second+39*30*time.Second {
		t.Errorf("a hundred writes took %s", took)
	}
	if now = now.Add(time.Hour); repair() != time.Second {
		t.Error("an hour of peace is forgotten")
	}
}
