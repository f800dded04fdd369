package testhost

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// Shell returns the command that runs a script on a whole machine, or in a container there.
type Shell func(script string) *exec.Cmd

// Try runs a script. Its error has all that the script printed.
func (s Shell) Try(script, input string) (string, error) {
	var stderr strings.Builder
	command := s(script)
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		return string(output), fmt.Errorf("%s: %w\n%s%s", command, err, output, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}

// Run runs a script that must succeed.
func (s Shell) Run(t *testing.T, script string) string {
	t.Helper()
	return s.Feed(t, script, "")
}

// Feed is Run with an input.
func (s Shell) Feed(t *testing.T, script, input string) string {
	t.Helper()
	output, err := s.Try(script, input)
	Must(t, err)
	return output
}

// Until runs the script until it succeeds.
func (s Shell) Until(t *testing.T, script string) (output string) {
	t.Helper()
	Eventually(t, "a script", func() (err error) {
		output, err = s.Try(script, "")
		return err
	})
	return output
}
