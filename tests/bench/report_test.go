package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"appliance/tests/testhost"
)

var reportFile = flag.String("report", "", "file of BenchmarkWhole's medians, as JSON")

// measure is a line of the report. Its goal is a ratio, and an upper limit unless more is better.
type measure struct {
	key, unit    string
	goal         float64
	moreIsBetter bool
	of           func(figures) float64
}

func measures() []measure {
	return []measure{
		{"first-boot", "s", 0.33, false, func(f figures) float64 { return f.firstBoot }},
		{"restart", "s", 0.5, false, func(f figures) float64 { return f.restart }},
		{"agent-start", "s", 0.33, false, func(f figures) float64 { return f.agentStart }},
		{"server-memory", "MB", 0.5, false, func(f figures) float64 { return f.serverMemory }},
		{"agent-memory", "MB", 0.5, false, func(f figures) float64 { return f.agentMemory }},
		{"idle-cpu", "% of a core", 0.33, false, func(f figures) float64 { return f.idleCPU }},
		{"idle-writes", "kB/s", 0.33, false, func(f figures) float64 { return f.idleWrites }},
		{"pod-start", "s", 0.7, false, func(f figures) float64 { return f.podStart }},
		{"api-p99", "ms", 1, false, func(f figures) float64 { return f.apiP99 }},
		{"throughput", "Mbit/s", 1, true, func(f figures) float64 { return f.throughput }},
		{"size", "MB", 0.35, false, func(f figures) float64 { return f.size }},
	}
}

func (m measure) isMet(ratio float64) bool {
	return ratio == m.goal || ratio > m.goal == m.moreIsBetter
}

// result has each side's median, and its rounds in ascending order.
type result struct {
	Ours        float64   `json:"ours"`
	Stock       float64   `json:"stock"`
	Ratio       float64   `json:"ratio"`
	Unit        string    `json:"unit"`
	OurRounds   []float64 `json:"ourRounds"`
	StockRounds []float64 `json:"stockRounds"`
}

// report goes by the measures' keys.
type report map[string]result

func compare(own, theirs []figures) report {
	all := report{}
	for _, m := range measures() {
		r := result{Unit: m.unit}
		for i := range own {
			r.OurRounds, r.StockRounds = append(r.OurRounds, m.of(own[i])), append(r.StockRounds, m.of(theirs[i]))
		}
		r.Ours, r.Stock = middle(r.OurRounds), middle(r.StockRounds)
		r.Ratio = r.Ours / r.Stock
		all[m.key] = r
	}
	return all
}

// middle sorts the values, and gives their median.
func middle(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (r report) save(b *testing.B) {
	fmt.Print(r.table())
	text, err := json.MarshalIndent(r, "", "  ")
	testhost.Must(b, err)
	if *reportFile != "" {
		testhost.Must(b, os.WriteFile(*reportFile, append(text, '\n'), 0o644))
	}
}

func (r report) table() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	spread := func(median float64, all []float64) string {
		return fmt.Sprintf("%.1f (%.1f-%.1f)", median, slices.Min(all), slices.Max(all))
	}
	lines := []string{"\tours\tstock\t\tratio\tgoal\tmet"}
	for _, m := range measures() {
		got := r[m.key]
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s\t%.2f\t%.2f\t%t", m.key, spread(got.Ours, got.OurRounds), spread(got.Stock, got.StockRounds), m.unit, got.Ratio, m.goal, m.isMet(got.Ratio)))
	}
	_, _ = fmt.Fprintln(columns, strings.Join(lines, "\n")) // a builder takes all
	_ = columns.Flush()
	return text.String()
}

// plot is an SVG with a bar for each ratio, and a mark at its goal.
func (r report) plot() string {
	const left, unit, row, top = 130, 400, 26, 40
	all := measures()
	bottom := top + row*len(all)
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 %d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="%d" y="22">appliance / stock. A mark is the goal; only throughput is better when longer.</text>
<path d="M%d %dV%d" stroke="gray"/><text x="%[3]d" y="%[6]d" text-anchor="middle">stock</text>
`, bottom+26, left, left+unit, top-4, bottom, bottom+16)
	for i, m := range all {
		y, ratio, colour := top+i*row, r[m.key].Ratio, "#e8a33d"
		if m.isMet(ratio) {
			colour = "#3b7dd8"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/>`+
			`<path d="M%.0f %dv22" stroke="black" stroke-width="2"/><text x="730" y="%[2]d" text-anchor="end">%.2[10]f</text>`+"\n",
			left-8, y+14, m.key, left, y, min(ratio, 1.4)*unit, colour, left+m.goal*unit, y-2, ratio)
	}
	return svg.String() + "</svg>\n"
}

// TestPlot draws a report beside its file.
func TestPlot(t *testing.T) {
	if *reportFile == "" {
		t.Skip("needs a report: `make bench` runs it")
	}
	text, err := os.ReadFile(*reportFile)
	testhost.Must(t, err)
	var r report
	if err := json.Unmarshal(text, &r); err != nil || len(r) != len(measures()) {
		t.Fatalf("%s has %d measures: %v", *reportFile, len(r), err)
	}
	testhost.Must(t, os.WriteFile(strings.TrimSuffix(*reportFile, ".json")+".svg", []byte(r.plot()), 0o644))
}

func TestTheReportHasMediansAndJudgesGoals(t *testing.T) {
	r := compare(
		[]figures{{restart: 9, throughput: 9}, {restart: 1, throughput: 9}, {restart: 2, throughput: 9}},
		[]figures{{restart: 5, throughput: 10}, {restart: 8, throughput: 10}, {restart: 4, throughput: 10}},
	)
	testhost.Contains(t, strings.Join(strings.Fields(r.table()), " "),
		"restart 2.0 (1.0-9.0) 5.0 (4.0-8.0) s 0.40 0.50 true", "Mbit/s 0.90 1.00 false")
	testhost.Contains(t, r.plot(), `width="160"`, ">0.40<")
}
