package role

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"appliance/pkg/config"
	"appliance/pkg/lifecycle"
	"appliance/pkg/node/host"
)

// machine is this machine as the cluster knows it.
type machine struct {
	name      string
	addresses []netip.Addr
	// address is the one of addresses that is in the Services' family.
	address netip.Addr
	// mtu is that of the interface with address.
	mtu int
}

func findMachine(ctx context.Context, h *lifecycle.Handle, c config.Config) (m machine, err error) {
	if m.name, err = nodeName(c); err != nil {
		return m, err
	}
	if m.address, err = nodeAddress(ctx, h, c); err != nil {
		return m, err
	}
	if m.addresses = c.NodeIP; len(m.addresses) == 0 {
		m.addresses = []netip.Addr{m.address}
	}
	m.mtu, err = host.MTU(m.address)
	return m, err
}

func nodeAddress(ctx context.Context, h *lifecycle.Handle, c config.Config) (netip.Addr, error) {
	if len(c.NodeIP) > 0 {
		address := c.NodeIP[slices.IndexFunc(c.NodeIP, netip.Addr.Is4)]
		// At boot the address may still be on its way from a DHCP server.
		return address, h.WaitForOthers(ctx, "the address "+address.String(), func(context.Context) error {
			return host.HasAddress(address)
		})
	}
	address, err := host.NodeAddress()
	if err != nil {
		return address, err
	}
	if err := c.Network.CheckNodeAddress(address); err != nil {
		return address, fmt.Errorf("%w, and name that with --node-ip", err)
	}
	return address, nil
}

func nodeName(c config.Config) (string, error) {
	if c.NodeName != "" {
		return c.NodeName, nil
	}
	hostname, err := os.Hostname()
	if err != nil {
		return "", err
	}
	name, err := config.ParseNodeName(hostname)
	if err != nil {
		return "", fmt.Errorf("the hostname %w; or set --node-name", err)
	}
	return name, nil
}
