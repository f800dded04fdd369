package upstream

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"appliance/tests/testhost"
)

var (
	focus  = flag.String("focus", "", "regular expression of the suite's tests to run")
	omit   = flag.String("omit", "", "regular expression of those among them to leave out, which are reported as skipped")
	shard  = flag.String("shard", "1/1", "K/N runs every Nth test, from the Kth")
	sample = flag.Int("sample", 0, "N runs every Nth test of each SIG, and none that is slow or serial")
	batch  = flag.Int("batch", 60, "how many tests are run between two looks at the server")
	procs  = flag.String("procs", "6", "how many tests run side by side")
)

// choose takes the tests of a shard, or of a shard of the sample.
func choose(names []string, focus *regexp.Regexp, shard string, sample int) (chosen []string, err error) {
	var k, n int
	if _, err := fmt.Sscanf(shard, "%d/%d", &k, &n); err != nil || k < 1 || k > n {
		return nil, fmt.Errorf("the shard %q is not K/N with K from 1 to N, like 2/4", shard)
	}
	long, inSIG, count := regexp.MustCompile(`\[(Slow|Serial|Disruptive)\]`), map[string]int{}, 0
	for _, name := range names {
		if !focus.MatchString(name) || sample > 0 && long.MatchString(name) {
			continue
		}
		if inSIG[sigOf(name)]++; sample > 0 && (inSIG[sigOf(name)]-1)%sample != 0 {
			continue
		}
		if count++; (count-1)%n == k-1 {
			chosen = append(chosen, name)
		}
	}
	return chosen, nil
}

// plan records which of the names are to be run, and returns those that have yet to pass.
func plan(t *testing.T, names []string) (left []string) {
	focused, err := regexp.Compile(*focus)
	testhost.Must(t, err)
	skipped, err := regexp.Compile(*omit)
	testhost.Must(t, err)
	chosen, err := choose(names, focused, *shard, *sample)
	testhost.Must(t, err)
	if len(chosen) == 0 {
		t.Fatalf("none of the suite's %d tests is chosen", len(names))
	}
	earlier := readResults(t)
	for _, name := range chosen {
		switch {
		case earlier[name].State == passed:
		case *omit != "" && skipped.MatchString(name):
			record(t, result{Name: name, State: "skipped", Message: "left out by " + *omit})
		default:
			record(t, result{Name: name, State: notRun})
			left = append(left, name)
		}
	}
	t.Logf("of the suite's %d tests, %d are chosen and %d are left to run", len(names), len(chosen), len(left))
	return left
}

// runInBatches records each batch as it ends, so a run that is cut off loses only one.
func runInBatches(t *testing.T, s *suite, names []string, afterEach func()) {
	done := 0
	for some := range slices.Chunk(names, *batch) {
		for _, r := range s.run(t, some) {
			if record(t, r); r.hasFailed() {
				t.Errorf("%s: %s", r.Name, r.Message)
			}
		}
		done += len(some)
		t.Logf("%d of %d have been run", done, len(names))
		afterEach()
	}
}

func TestChoice(t *testing.T) {
	names := []string{"[sig-a] 1", "[sig-a] 2 [Serial]", "[sig-a] 3", "[sig-a] 4", "[sig-b] 5 [Slow]", "[sig-b] 6"}
	for _, c := range []struct {
		focus, shard string
		sample       int
		want         []int
	}{
		{"", "1/1", 0, []int{0, 1, 2, 3, 4, 5}}, {"", "1/4", 0, []int{0, 4}}, {"", "4/4", 0, []int{3}},
		{"sig-b", "2/2", 0, []int{5}}, {"", "1/1", 2, []int{0, 3, 5}}, {"", "2/2", 2, []int{3}},
	} {
		var want []string
		for _, i := range c.want {
			want = append(want, names[i])
		}
		if got, err := choose(names, regexp.MustCompile(c.focus), c.shard, c.sample); err != nil || !slices.Equal(got, want) {
			t.Errorf("%+v gives %q, %v", c, got, err)
		}
	}
	for _, shard := range []string{"", "2", "0/2", "3/2", "1/0"} {
		if _, err := choose(names, regexp.MustCompile(""), shard, 0); err == nil {
			t.Errorf("the shard %q is taken", shard)
		}
	}
}
