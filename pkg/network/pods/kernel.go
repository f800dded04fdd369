package pods

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/component-helpers/node/util/sysctl"
	"sigs.k8s.io/knftables"
)

const table = "appliance"

// kernel is what pods need of the machine's routing and firewall.
type kernel struct {
	pods, services netip.Prefix
	mtu            int
	nft            knftables.Interface
}

// ensure puts back what is missing. It starts no program if nothing is.
func (k kernel) ensure(ctx context.Context) error {
	if err := enableForwarding(); err != nil {
		return fmt.Errorf("turning on IP forwarding: %w", err)
	}
	if err := k.addRoutes(); err != nil {
		return fmt.Errorf("adding the cluster's routes: %w", err)
	}
	if chains, err := k.nft.List(ctx, "chains"); err == nil && len(chains) > 0 {
		return nil
	}
	return k.writeRules(ctx)
}

func (k kernel) writeRules(ctx context.Context) error {
	if err := k.nft.Run(ctx, k.masquerade()); err != nil {
		return fmt.Errorf("adding the nftables table %s: %w", table, err)
	}
	return nil
}

func enableForwarding() error {
	const key = "net/ipv4/ip_forward"
	settings := sysctl.New()
	if value, err := settings.GetSysctl(key); err == nil && value == 1 {
		return nil
	}
	return settings.SetSysctl(key, 1)
}

func (k kernel) addRoutes() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	// A program on the node needs some route to a Service before the proxy's rules
	// see its packet, and there may be no default route. They then route it anew.
	if err := netlink.RouteReplace(&netlink.Route{Dst: ipNet(k.services), LinkIndex: lo.Attrs().Index, MTU: k.mtu}); err != nil {
		return err
	}
	// Packets for a pod that is gone must not leave by the default route.
	return netlink.RouteReplace(&netlink.Route{Dst: ipNet(k.pods), Type: unix.RTN_UNREACHABLE})
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// masquerade gives what pods send out of the cluster the node's address.
func (k kernel) masquerade() *knftables.Transaction {
	chain := &knftables.Chain{
		Name: "postrouting", Type: new(knftables.NATType), Hook: new(knftables.PostroutingHook), Priority: new(knftables.SNATPriority),
	}
	tx := k.nft.NewTransaction()
	tx.Add(&knftables.Table{})
	tx.Add(chain)
	tx.Flush(chain)
	tx.Add(&knftables.Rule{Chain: chain.Name, Rule: fmt.Sprintf("ip saddr %[1]s ip daddr != %[1]s masquerade fully-random", k.pods)})
	return tx
}
