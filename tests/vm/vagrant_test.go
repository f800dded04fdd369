package vm

import (
	"os"
	"path/filepath"
	"testing"

	"appliance/tests/testhost"
)

type vagrant struct{}

// useVagrant brings up the Vagrantfile's machines. The checks leave them with no cluster.
func useVagrant(t *testing.T) (machines []machine) {
	command(t, append([]string{"vagrant", "up"}, names...)...)
	config := filepath.Join(t.TempDir(), "ssh")
	testhost.Must(t, os.WriteFile(config, []byte(command(t, append([]string{"vagrant", "ssh-config"}, names...)...)), 0o600))
	for _, name := range names {
		m := newMachine(name, config, vagrant{})
		t.Cleanup(m.hangUp)
		machines = append(machines, m)
	}
	return machines
}

func (vagrant) powerOn(t *testing.T, name string)  { command(t, "vagrant", "up", name) }
func (vagrant) powerOff(t *testing.T, name string) { command(t, "vagrant", "halt", "--force", name) }

// saveCheckpoint has nothing to do, as these machines outlast the suite.
func (vagrant) saveCheckpoint(*testing.T, []machine, int) {}
