package testhost

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"appliance/pkg/status"
)

// Server is a run of `appliance server --disable-agent`.
type Server struct {
	host    *Host
	process *os.Process
	logPath string
	exited  chan struct{}
	status  int
}

// Start starts a server and doesn't wait for it. If the test fails, the end of
// its log is shown and the whole is kept.
func (h *Host) Start(flags ...string) *Server {
	h.t.Helper()
	log, err := os.CreateTemp("", "appliance-test-*.log")
	Must(h.t, err)
	command := h.command(append([]string{"appliance", "server", "--disable-agent"}, flags...))
	command.Stdout, command.Stderr = log, log
	Must(h.t, errors.Join(command.Start(), log.Close()))

	s := &Server{host: h, process: command.Process, logPath: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = command.Wait() // the status tells
		s.status = command.ProcessState.ExitCode()
		close(s.exited)
	}()
	h.t.Cleanup(func() {
		s.Stop(syscall.SIGKILL)
		if !h.t.Failed() {
			Must(h.t, os.Remove(s.logPath))
			return
		}
		lines := strings.SplitAfter(s.Log(), "\n")
		h.t.Logf("the end of %s:\n%s", s.logPath, strings.Join(lines[max(0, len(lines)-30):], ""))
	})
	return s
}

// Boot starts a server and waits until `appliance status` says all is ready.
func (h *Host) Boot(flags ...string) *Server {
	h.t.Helper()
	s := h.Start(flags...)
	s.Await("all to be ready", func() error {
		// The log spares the machine a status command every few milliseconds.
		if !s.HasLogged("component", "addons") {
			return errors.New("the last component has logged nothing")
		}
		if result := h.Try("appliance", "status"); result.Status != 0 {
			return errors.New(result.Stdout + result.Stderr)
		}
		return nil
	})
	return s
}

// Status runs `appliance status -o json`, and checks its exit status.
func (h *Host) Status(flags ...string) status.Report {
	h.t.Helper()
	result := h.Try(append([]string{"appliance", "status", "-o", "json"}, flags...)...)
	var report status.Report
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || report.Ready != (result.Status == 0) {
		h.t.Fatalf("status: %v: %+v", err, result)
	}
	return report
}

// PID is the server's process.
func (s *Server) PID() int { return s.process.Pid }

// Log is all that the server has printed.
func (s *Server) Log() string {
	text, err := os.ReadFile(s.logPath)
	Must(s.host.t, err)
	return string(text)
}

// HasLogged tells whether a line has the field, in either format.
func (s *Server) HasLogged(field, value string) bool {
	log := s.Log()
	return strings.Contains(log, fmt.Sprintf(" %s=%s", field, value)) || strings.Contains(log, fmt.Sprintf("%q:%q", field, value))
}

// Await is Eventually, but gives up as soon as the server exits.
func (s *Server) Await(what string, check func() error) {
	s.host.t.Helper()
	await(s.host.t, what, s.exited, check)
}

// Stop sends a signal, and returns the exit status: -1 if the signal killed it.
func (s *Server) Stop(signal syscall.Signal) int {
	s.host.t.Helper()
	if err := s.process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Must(s.host.t, err)
	}
	return s.Wait()
}

// Wait returns the exit status of a server that ends by itself.
func (s *Server) Wait() int {
	s.host.t.Helper()
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.host.t.Fatalf("the server still runs after %s", patience)
	}
	return s.status
}
