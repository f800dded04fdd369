// Package dist tests what a release is made with and, given -dist, a release.
package dist

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// checkout is the repository's top, as seen from this package.
const checkout = "../../"

// sandbox is a directory in which scripts run, with stand-ins first on their PATH.
type sandbox struct {
	*testing.T
	dir string
	env []string
}

func newSandbox(t *testing.T) *sandbox {
	dir := t.TempDir()
	return &sandbox{T: t, dir: dir, env: []string{
		"PATH=" + dir + "/stand-ins:" + os.Getenv("PATH"), "HOME=" + dir, "CALLS=" + dir + "/calls", "LC_ALL=C",
	}}
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sandbox) write(name, content string) {
	s.Helper()
	must(s.T, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s.T, os.WriteFile(s.path(name), []byte(content), 0o755))
}

// read gives nothing for a file that isn't there.
func (s *sandbox) read(name string) string {
	s.Helper()
	content, err := os.ReadFile(s.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		must(s.T, err)
	}
	return string(content)
}

// recorder is a program that notes each call as one line, NAME|ARG|ARG, in the file "calls".
func recorder(name string) string {
	return fmt.Sprintf("#!/bin/sh\n(IFS='|'; echo \"%s|$*\") >>\"$CALLS\"\n", name)
}

// standIn puts a recorder on the PATH, which then runs script.
func (s *sandbox) standIn(name, script string) { s.write("stand-ins/"+name, recorder(name)+script) }

// relocate copies a script of the checkout to "script", with the paths that it names moved into the sandbox.
func (s *sandbox) relocate(script string, paths ...string) {
	s.Helper()
	text := readFile(s.T, checkout+script)
	for _, path := range paths {
		if !strings.Contains(text, path) {
			s.Fatalf("%s no longer names %s", script, path)
		}
		text = strings.ReplaceAll(text, path, s.path(path))
	}
	s.write("script", text)
}

func (s *sandbox) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// result is how a program ended.
type result struct {
	status int
	output string
}

func (s *sandbox) run(cmd *exec.Cmd) result {
	s.Helper()
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		must(s.T, err)
	}
	return result{cmd.ProcessState.ExitCode(), string(output)}
}

func (s *sandbox) expect(got result, status int, saying string) {
	s.Helper()
	if got.status != status || !strings.Contains(got.output, saying) {
		s.Errorf("wanted status %d and %q, got status %d and:\n%s", status, saying, got.status, got.output)
	}
}

func (s *sandbox) expectFile(name, want string) {
	s.Helper()
	if got := s.read(name); got != want {
		s.Errorf("%s holds %q, not %q", name, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

// output runs a program that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	return string(out)
}

func need(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("skipped: this machine has no %s", program)
	}
	return path
}

func checksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
