package payload

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"appliance/pkg/node/images/assemble"
)

func imageOf(t *testing.T, script string) fstest.MapFS {
	image := assemble.Image{Tag: "appliance.local/tool:builtin", Program: "tool", Content: []byte("#!/bin/sh\n" + script)}
	archive, err := image.Compact()
	if err != nil {
		t.Fatal(err)
	}
	return fstest.MapFS{"files/tool.0.tar": {Data: archive}}
}

func TestAnImagesProgramRunsWithoutOurEnvironment(t *testing.T) {
	t.Setenv("OURS", "leaked")
	out, err := output(t.Context(), imageOf(t, `read line; echo "$1 $line $OURS"`), "tool", []string{"arg"}, strings.NewReader("input\n"))
	if err != nil || string(out) != "arg input \n" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAProgramThatGivesNoAnswer(t *testing.T) {
	for name, files := range map[string]fstest.MapFS{
		"missing": {},
		"damaged": {"files/tool.0.tar": {Data: []byte("no archive")}},
		"failing": imageOf(t, "echo half; exit 1"),
	} {
		if out, err := output(t.Context(), files, "tool", nil, nil); err == nil || out != nil {
			t.Errorf("%s: got %q, %v", name, out, err)
		}
	}
}

// cancelOnRead ends a context once the child has started.
type cancelOnRead context.CancelFunc

func (cancel cancelOnRead) Read([]byte) (int, error) {
	cancel()
	return 0, context.Canceled
}

func TestAProgramEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := output(ctx, imageOf(t, "while :; do :; done"), "tool", nil, cancelOnRead(cancel)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
