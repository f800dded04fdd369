package vm

import (
	"strconv"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

const (
	invocation = "systemctl show --property=InvocationID --value appliance"
	// containers leaves out httpd, which has a child for each request.
	containers = "pgrep '^(pause|sleep|coredns|containerd-shim)$'"
	// A unit of the user's fails if it runs before the node is ready.
	userUnit = `[Unit]
Wants=appliance-node-online.target
After=appliance-node-online.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/local/bin/appliance status --wait=node --timeout=10s
[Install]
WantedBy=multi-user.target
`
)

func (c cluster) unitsAreInPlace(t *testing.T) {
	c.server.Run(t, "systemctl is-active appliance-control-plane-online.target")
	for _, m := range c.both() {
		contains(t, m.Run(t, "systemctl show --property=Type,SubState,ControlGroup appliance"), "Type=notify", "SubState=running", "=/appliance.slice/appliance.service")
		for line := range strings.Lines(m.Run(t, "systemctl show --property=MemoryCurrent,CPUUsageNSec,TasksCurrent,IOWriteBytes --value appliance.slice")) {
			if used, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64); err != nil || used <= 0 {
				t.Errorf("%s's slice has no accounting: %s", m.name, line)
			}
		}
	}
}

func (c cluster) installIsRepeated(t *testing.T) {
	const state = invocation + "; find /etc/appliance /etc/systemd/system /usr/local/bin -printf '%p %C@\n'"
	before := c.server.Run(t, state)
	contains(t, c.server.Run(t, "appliance install server"), "already runs", "the server is ready")
	contains(t, c.server.Run(t, "! appliance install agent --join=agent-1 2>&1"), "is a server's")
	contains(t, c.server.Run(t, "! appliance install server --node-ip=nonsense 2>&1"), "--node-ip")
	if after := c.server.Run(t, state); after != before {
		t.Errorf("it had\n%s\nand has\n%s", before, after)
	}
}

func (c cluster) keepsContainers(t *testing.T) (check func()) {
	c.server.Until(t, "appliance kubectl rollout status --namespace=kube-system deployment/coredns && appliance crictl ps --name=coredns --quiet | wc -l | grep -x 1")
	list := func() string { return c.server.Run(t, containers) + "\n\n" + c.agent.Run(t, containers) }
	before := list()
	return func() {
		t.Helper()
		c.serves(t)
		// A pod that had just been moved may have gone since.
		for pid := range strings.FieldsSeq(list()) {
			if !strings.Contains("\n"+before+"\n", "\n"+pid+"\n") {
				t.Errorf("the process %s is new", pid)
			}
		}
	}
}

func (c cluster) restartsSparePods(t *testing.T) {
	defer c.keepsContainers(t)()
	contains(t, c.agent.Run(t, "appliance install agent --node-label=from=flags"), "starting appliance.service", "the agent is ready")
	contains(t, c.server.Run(t, "appliance kubectl get nodes --selector=from=flags"), c.agent.name)
	before := c.server.Run(t, invocation)
	c.server.Run(t, "systemctl kill --kill-whom=main --signal=KILL appliance")
	c.server.untilNot(t, invocation, before)
}

func (c cluster) watchdogKnowsWhoseFault(t *testing.T) {
	defer c.keepsContainers(t)()
	c.agent.Feed(t, "mkdir /run/systemd/system/appliance.service.d; cat >/run/systemd/system/appliance.service.d/short.conf", "[Service]\nWatchdogSec=15\n")
	c.agent.Run(t, "systemctl daemon-reload; systemctl restart appliance")
	before := c.agent.Run(t, invocation)

	// The server is away for as long as the watchdog would wait three times.
	const fed = "systemctl show --property=WatchdogTimestampMonotonic --value appliance"
	c.agent.Run(t, "nft 'add table ip test; add chain ip test out { type filter hook output priority 0; }; add rule ip test out ip daddr != 127.0.0.1 tcp dport 6443 drop'")
	from, err := strconv.ParseInt(c.agent.Run(t, fed), 10, 64)
	testhost.Must(t, err)
	c.agent.Until(t, "test $("+fed+") -gt "+strconv.FormatInt(from+45e6, 10)+" || test $("+invocation+") != "+before)
	if c.agent.Run(t, "! appliance status >/dev/null; "+invocation) != before {
		t.Error("it was restarted for its server's fault")
	}

	c.agent.Run(t, "nft 'flush chain ip test out; add rule ip test out tcp dport 10248 drop'")
	c.agent.untilNot(t, invocation, before)
	contains(t, c.agent.Run(t, "nft delete table ip test; journalctl --unit=appliance --grep='[Ww]atchdog'"), "not feeding", "kubelet: ", "Watchdog timeout")
	c.agent.Run(t, "rm -r /run/systemd/system/appliance.service.d; systemctl daemon-reload; systemctl restart appliance")
}

func (c cluster) stopsAndReturns(t *testing.T) {
	const files = "find /var/lib/kubelet/pods /var/log/pods /var/lib/appliance/pki /var/lib/appliance/images /srv/site"
	c.agent.Run(t, "appliance stop; ! systemctl is-active appliance-node-online.target || exit 1; pgrep httpd")
	before := c.agent.Run(t, files)
	c.agent.Run(t, "appliance stop --all --grace=2s")
	c.agent.Until(t, "! pgrep --list-name '^(appliance|httpd|pause|coredns|containerd-shim)$'")
	if after := c.agent.Run(t, files); after != before {
		t.Errorf("it had\n%s\nand has\n%s", before, after)
	}
	c.agent.Run(t, "systemctl start appliance")
	c.serves(t)
}

func (c cluster) reboots(t *testing.T) {
	c.agent.Feed(t, "cat >/etc/systemd/system/mine.service; systemctl enable mine", userUnit)
	reboot(t, c.both()...)
	c.serves(t)
	c.agent.Until(t, "systemctl is-active mine")
	c.agent.Run(t, "systemctl disable --now mine; rm /etc/systemd/system/mine.service; systemctl daemon-reload")
	for _, m := range c.both() {
		shutdown := m.Run(t, "journalctl --boot=-1 --output=cat --lines=400 _PID=1 + _SYSTEMD_UNIT=appliance-containers.service")
		contains(t, shutdown, "stopping the containers", "appliance-containers.service: Deactivated successfully")
		if strings.Contains(shutdown, "timed out") {
			t.Errorf("%s hung at its shutdown:\n%s", m.name, shutdown)
		}
	}
}
