package platforms

import (
	"testing"

	"appliance/tests/testhost"
)

// installServer doesn't wait for it.
func installServer(t *testing.T) {
	takeGuest(t)
	showOnFailure(t, "appliance status; appliance kubectl get pods,events -A; journalctl --unit=appliance --output=cat --lines=60")
	guest.Run(t, `ip link add lan up type veth peer name wall; ip link set wall up; ip address add 10.79.0.1/24 dev lan
mkdir -p /var/lib/appliance/images; cp /tmp/busybox.tar /var/lib/appliance/images
/opt/appliance install server --schedulable --node-name=server --no-wait`)
}

func TestMachine(t *testing.T) {
	installServer(t)
	guest.Until(t, "appliance status")
	servesSite(t, guest, "server", "10.79.0.1")
	guest.Run(t, "appliance doctor")
}

// Debian has no kernel between 5.10 and 6.1. That only upstream's check stops the older shows that 5.13 lacks nothing.
func TestKernelBelowTheFloor(t *testing.T) {
	installServer(t)
	testhost.Contains(t, guest.Run(t, "! appliance doctor"), "Linux 5.10", "install Linux 5.13 or later")
	t.Log(guest.Until(t, "appliance status | grep '5\\.13'"))

	guest.Run(t, "systemctl set-environment KUBE_PROXY_NFTABLES_SKIP_KERNEL_VERSION_CHECK=1; systemctl restart --no-block appliance")
	guest.Until(t, "appliance status")
	servesSite(t, guest, "server", "10.79.0.1")
}
