package config

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the manual's list of options")

func TestManualListsTheOptions(t *testing.T) {
	const path, start, end = "../../docs/configuration.md", "<!-- `make docs` writes these tables from the flags. -->\n\n", "## Sources\n"
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, _, started := strings.Cut(string(text), start)
	_, after, ended := strings.Cut(string(text), end)
	switch want := before + start + Reference() + end + after; {
	case !started || !ended:
		t.Fatalf("%s has lost %q or %q", path, start, end)
	case *update:
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case want != string(text):
		t.Errorf("%s is out of date; run `make docs`", path)
	}
}
