// Package vm tests the built binary on whole machines, which start blank and get
// only user data: QEMU guests of its own, or those of the Vagrantfile.
package vm

import (
	"bytes"
	"cmp"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

// hypervisor has the machines' plugs.
type hypervisor interface {
	powerOn(t *testing.T, name string)
	powerOff(t *testing.T, name string)
	saveCheckpoint(t *testing.T, machines []machine, passed int)
}

// machine is reached by SSH.
type machine struct {
	name      string
	sshConfig string
	plug      hypervisor
	// Shell runs scripts as root.
	testhost.Shell
}

func newMachine(name, sshConfig string, plug hypervisor) machine {
	m := machine{name: name, sshConfig: sshConfig, plug: plug}
	m.Shell = func(script string) *exec.Cmd {
		return m.ssh("sudo sh -ec '" + strings.ReplaceAll(script, "'", `'\''`) + "'")
	}
	return m
}

func (m machine) ssh(args ...string) *exec.Cmd {
	return exec.Command("ssh", append([]string{"-F", m.sshConfig, "-o", "BatchMode=yes", "-o", "ConnectTimeout=60", "-o", "ServerAliveInterval=20",
		"-o", "ControlMaster=auto", "-o", "ControlPersist=5m", "-o", "ControlPath=" + m.sshConfig + ".%n", m.name}, args...)...)
}

// hangUp ends the shared connection, if there is one.
func (m machine) hangUp() { _ = m.ssh("-O", "exit").Run() }

// untilNot waits for the script to print something else.
func (m machine) untilNot(t *testing.T, script, old string) {
	t.Helper()
	testhost.Eventually(t, "a change in "+script, func() error {
		output, err := m.Try(script, "")
		if output == old || output == "" {
			return cmp.Or(err, errors.New("it prints "+output))
		}
		return err
	})
}

const bootID = "cat /proc/sys/kernel/random/boot_id"

func reboot(t *testing.T, machines ...machine) {
	t.Helper()
	var before []string
	for _, m := range machines {
		before = append(before, m.Run(t, bootID))
	}
	for _, m := range machines {
		_, _ = m.Try("systemctl reboot", "") // it may cut the connection
		m.hangUp()
	}
	for i, m := range machines {
		m.untilNot(t, bootID, before[i])
	}
}

func (m machine) cutPower(t *testing.T) {
	m.plug.powerOff(t, m.name)
	m.hangUp()
}

func (m machine) showLog(t *testing.T) {
	log, err := m.Try("appliance status || true; journalctl --boot --no-pager --lines=60 --output=short-monotonic --unit='appliance*' | cut -c1-400", "")
	t.Logf("%s: %s %v", m.name, log, err)
}

var contains = testhost.Contains

func command(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	c := exec.Command(args[0], args[1:]...)
	c.Stderr = &stderr
	output, err := c.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", args, err, output, &stderr)
	}
	return string(output)
}
