package testhost

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"
)

// patience only keeps a broken test from hanging. It is no measure of speed.
var patience = flag.Duration("patience", 3*time.Minute, "how long each wait may take")

// Patience is for a command that does its own waiting.
func Patience() time.Duration { return *patience }

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test for each part that the text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// Eventually polls check until it passes.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	await(t, what, nil, check)
}

// Expect is like Eventually, but a test that it fails goes on.
func Expect(t testing.TB, what string, check func() error) {
	t.Helper()
	if err := poll(what, nil, check); err != nil {
		t.Error(err)
	}
}

func await(t testing.TB, what string, exited <-chan struct{}, check func() error) {
	t.Helper()
	Must(t, poll(what, exited, check))
}

func poll(what string, exited <-chan struct{}, check func() error) error {
	start, deadline := time.Now(), time.After(*patience)
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("the process exited during the wait for %s: %w", what, err)
		case <-deadline:
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		// A costly check or a long wait pauses for longer, to leave the server
		// its share of the machine.
		case <-time.After(min(max(4*time.Since(began), time.Since(start)/100, time.Millisecond), time.Second)):
		}
	}
}
