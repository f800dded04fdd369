// Package faults keeps clients writing to a lab of three servers while those fail, and checks what the clients saw.
package faults

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// request is a read of a key or, with next, a write that holds only if the key is at version.
type request struct{ key, version, next string }

// answer is unknown for a write that got none. It may take effect at any later time, or never.
type answer struct {
	stored
	unknown bool
}

// stored is a key's value and resourceVersion. After a write with no answer, the version is not known.
type stored struct{ value, version string }

// step gives the states that a key may be in afterwards.
func step(now stored, in request, out answer) (next []stored) {
	switch {
	case in.next == "":
		if now.value == out.value && (now.version == out.version || now.version == "") {
			next = append(next, out.stored)
		}
	case out.unknown:
		// A client has its version from an answer, so the one that it names is never unknown.
		if next = append(next, now); now.version == in.version {
			next = append(next, stored{value: in.next})
		}
	case now.version == in.version:
		next = append(next, stored{in.next, out.version})
	}
	return next
}

func model() porcupine.Model {
	return (&porcupine.NondeterministicModel{
		Partition: func(all []porcupine.Operation) (parts [][]porcupine.Operation) {
			index := map[string]int{}
			for _, op := range all {
				key := op.Input.(request).key
				if _, known := index[key]; !known {
					index[key], parts = len(parts), append(parts, nil)
				}
				parts[index[key]] = append(parts[index[key]], op)
			}
			return parts
		},
		Init: func() []any { return []any{stored{}} },
		Step: func(state, in, out any) (next []any) {
			for _, s := range step(state.(stored), in.(request), out.(answer)) {
				next = append(next, s)
			}
			return next
		},
		Equal: func(a, b any) bool { return a == b },
	}).ToModel()
}

type history struct {
	began time.Time

	mu  sync.Mutex
	ops []porcupine.Operation
}

func (h *history) add(began time.Time, in request, out answer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, porcupine.Operation{Input: in, Output: out, Call: int64(began.Sub(h.began)), Return: int64(time.Since(h.began))})
}

func isAcknowledged(op porcupine.Operation) bool {
	return op.Input.(request).next != "" && !op.Output.(answer).unknown
}

// check leaves out each write with no answer that nobody has read: the last reads would have shown
// it. The others stay open for ever, and all of them together would make the search endless.
func check(ops []porcupine.Operation) porcupine.CheckResult {
	seen := map[string]bool{}
	for _, op := range ops {
		seen[op.Output.(answer).value] = true
	}
	ops = slices.DeleteFunc(slices.Clone(ops), func(op porcupine.Operation) bool {
		return op.Output.(answer).unknown && !seen[op.Input.(request).next]
	})
	for i, op := range ops {
		if op.Output.(answer).unknown {
			ops[i].Return = math.MaxInt64
		}
	}
	return porcupine.CheckOperationsTimeout(model(), ops, 10*time.Minute)
}

// plantLoss makes the reads after a key's last acknowledged write show what was there before it.
func plantLoss(ops []porcupine.Operation) []porcupine.Operation {
	ops = slices.Clone(ops)
	for _, lost := range slices.Backward(ops) {
		if !isAcknowledged(lost) {
			continue
		}
		write := lost.Input.(request)
		earlier := slices.IndexFunc(ops, func(op porcupine.Operation) bool {
			return op.Output.(answer).version == write.version && op.Input == request{key: write.key}
		})
		for i, op := range ops {
			if op.Input == (request{key: write.key}) && op.Call > lost.Return {
				ops[i].Output = ops[earlier].Output
			}
		}
		break
	}
	return ops
}

func TestTheCheckerCanFail(t *testing.T) {
	type event struct {
		in  request
		out answer
	}
	read := func(value, version string) event {
		return event{request{key: "k"}, answer{stored: stored{value, version}}}
	}
	first, written := read("", "1"), event{request{"k", "1", "a"}, answer{stored: stored{version: "2"}}}
	unanswered := event{request{"k", "1", "b"}, answer{unknown: true}}
	for name, test := range map[string]struct {
		events []event
		want   porcupine.CheckResult
	}{
		"a write that lasts":         {[]event{first, written, read("a", "2")}, porcupine.Ok},
		"one that is lost":           {[]event{first, written, read("", "1")}, porcupine.Illegal},
		"one with no answer, late":   {[]event{first, unanswered, read("", "1"), read("b", "5")}, porcupine.Ok},
		"one with no answer, never":  {[]event{first, unanswered, written, read("a", "2")}, porcupine.Ok},
		"one that was seen and lost": {[]event{first, unanswered, read("b", "5"), read("", "1")}, porcupine.Illegal},
		"two from one version":       {[]event{first, written, {request{"k", "1", "c"}, answer{stored: stored{version: "3"}}}}, porcupine.Illegal},
	} {
		var ops []porcupine.Operation
		for i, e := range test.events {
			ops = append(ops, porcupine.Operation{Input: e.in, Output: e.out, Call: int64(2 * i), Return: int64(2*i + 1)})
		}
		if got := check(ops); got != test.want {
			t.Errorf("%s: %s", name, got)
		}
	}
}
