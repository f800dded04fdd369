package vm

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

var cloned = flag.String("cloned", "", "absolute path of what `make install` gave in a clone")

// wantEarlierSelf skips lines with one of the given parts.
func (m machine) wantEarlierSelf(t *testing.T, but ...string) {
	t.Helper()
	// Uninstall takes the configuration that the user data had written, and the set-up has disabled itself.
	but = append(but, " /etc/appliance/config.yaml", " /etc/appliance/token", "< file /etc/appliance", "appliance-setup", "/srv/site", "/opt/appliance")
	for line := range strings.Lines(m.Feed(t, "sh | diff "+earlierSelf+" - || test $? = 1", inventory)) {
		isExpected := slices.ContainsFunc(but, func(part string) bool { return strings.Contains(line, part) })
		if strings.HasPrefix(line, "> file /etc/appliance") || !isExpected && (line[0] == '<' || line[0] == '>') {
			t.Errorf("%s: %s", m.name, strings.TrimSpace(line))
		}
	}
}

func (c cluster) uninstalls(t *testing.T) {
	for _, m := range c.both() {
		contains(t, m.Feed(t, "! appliance uninstall 2>&1", "no\n"), "nothing was changed")
		m.Run(t, "systemctl is-active appliance")
		// These look like ours, and are another runtime's.
		m.Run(t, "ip link add veth0123abcd type veth peer name theirs; ip netns add cni-theirs; nft add table ip theirs")
		contains(t, m.Feed(t, "appliance uninstall --grace=2s", "y\n"), "kept in /var/lib/appliance: images")
		m.Run(t, "ip link delete theirs; ip netns delete cni-theirs; nft delete table ip theirs; umount /run/netns; rmdir /run/netns; rm -r /var/lib/appliance")
		m.wantEarlierSelf(t)
	}
	contains(t, c.agent.Run(t, "cat /srv/site/index.html"), page)
}

func (m machine) upload(t *testing.T, from, to string) {
	content, err := os.ReadFile(from)
	testhost.Must(t, err)
	m.Feed(t, "cat >"+to+"; chmod +x "+to, string(content))
}

func (m machine) runsHello(t *testing.T) {
	m.Until(t, "appliance status")
	m.Until(t, "appliance kubectl run hello --image="+testhost.Image+" -- sh -c 'echo hello; exec sleep 1000000'")
	m.Until(t, "appliance kubectl logs hello | grep hello")
}

func (c cluster) installsFromAClone(t *testing.T) {
	m := c.server
	m.upload(t, *cloned, "/tmp/appliance")
	m.addImage(t)
	contains(t, m.Run(t, "/tmp/appliance install server --schedulable --token=a-token-of-some-length; rm /tmp/appliance"), "copying this program", "the server is ready")
	contains(t, m.Run(t, "cat /etc/appliance/config.yaml; stat -c 'mode %a' /etc/appliance/token"), "schedulable: true", "token-file: /etc/appliance/token", "mode 600")
	m.runsHello(t)

	// After a reset, the same settings make a new cluster.
	m.Run(t, "appliance reset --yes --grace=1s; test $(systemctl is-enabled appliance) = disabled; appliance install server")
	contains(t, m.Run(t, "! appliance kubectl get pod hello 2>&1"), "not found")
	m.Run(t, "appliance uninstall --yes --grace=1s")
}
