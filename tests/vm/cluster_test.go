package vm

import (
	_ "embed"
	"flag"
	"testing"

	"appliance/tests/testhost"
)

var (
	withVagrant = flag.Bool("vagrant", false, "use the Vagrantfile's machines")
	names       = []string{"server-1", "agent-1"}

	//go:embed testdata/web.yaml
	webManifest string
	//go:embed inventory.sh
	inventory string
)

const (
	// earlierSelf is a machine's inventory from before it had the binary.
	earlierSelf = "/root/inventory"
	page        = "from the user's volume"
)

type cluster struct{ server, agent machine }

func (c cluster) both() []machine { return []machine{c.server, c.agent} }

// The steps share two machines. All need the first, and the last three come in order.
func TestMachines(t *testing.T) {
	if testhost.Binary() == "" {
		t.Skip("needs the built binary and guests: run it with `make test-vm`")
	}
	boot := bootGuests
	if *withVagrant {
		boot = useVagrant
	}
	machines := boot(t)
	c := cluster{machines[0], machines[1]}
	steps := []struct {
		name string
		run  func(*testing.T)
	}{
		{"user data forms a cluster", c.forms},
		{"targets and the slice", c.unitsAreInPlace},
		{"a second install changes nothing", c.installIsRepeated},
		{"restarts leave pods running", c.restartsSparePods},
		{"the watchdog", c.watchdogKnowsWhoseFault},
		{"stop --all", c.stopsAndReturns},
		{"a reboot of both", c.reboots},
		{"a power cut during writes", c.losesNoWrite},
		{"wrong clocks", c.outlivesWrongClocks},
		{"uninstall", c.uninstalls},
		{"a clone", c.installsFromAClone},
		{"the packages", c.packagesComeAndGo},
	}
	_, passed := lastCheckpoint(t)
	if passed > 0 && c.server.Until(t, "systemctl is-enabled appliance || echo gone") == "enabled" {
		c.serves(t)
	}
	for i, step := range steps {
		if i < passed {
			t.Logf("passed before the checkpoint: %s", step.name)
			continue
		}
		chosen := false
		if !t.Run(step.name, func(t *testing.T) { chosen = true; step.run(t) }) {
			c.server.showLog(t)
			c.agent.showLog(t)
			return
		}
		// A checkpoint stands for all the steps before it.
		if chosen && i == passed {
			passed++
			c.server.plug.saveCheckpoint(t, machines, passed)
		}
	}
}

func (m machine) addImage(t *testing.T) {
	m.Feed(t, "mkdir -p /var/lib/appliance/images; cd /var/lib/appliance/images; cat >.part; sync; mv .part busybox.tar",
		testhost.Archive(t, testhost.Busybox(t, testhost.Image)))
}

func (c cluster) forms(t *testing.T) {
	for _, m := range c.both() {
		m.addImage(t)
	}
	c.agent.Feed(t, "mkdir -p /srv/site; cat >/srv/site/index.html", page)
	for _, m := range c.both() {
		m.Until(t, `test "$(systemctl is-enabled appliance-setup)" = disabled && ! systemctl is-active appliance-setup`)
		contains(t, m.Run(t, "cloud-init status --wait; stat -c 'token %a' /etc/appliance/token; sshd -T | grep ^passwordauth; systemctl is-system-running --wait"),
			"status: done", "token 600", "passwordauthentication no", "running")
	}
	contains(t, c.server.Run(t, "appliance kubectl get nodes --selector=from=user-data"), names...)
	c.server.Feed(t, "appliance kubectl apply -f -", webManifest)
	c.serves(t)
}

// serves waits until both are ready, and a pod on the server gets a page from one on the agent by name.
func (c cluster) serves(t *testing.T) {
	t.Helper()
	for _, m := range c.both() {
		m.Until(t, "systemctl is-active appliance-node-online.target && appliance status")
	}
	contains(t, c.server.Until(t, "appliance kubectl exec deployment/client -- timeout 10 wget -qO- http://web.default.svc.cluster.local"), page)
}
