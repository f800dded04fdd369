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
	if m.addresses = c.NodeIP; len(m.addresses) == 0 {
		if m.address, err = host.NodeAddress(); err != nil {
			return m, err
		}
		if err := c.Network.CheckNodeAddress(m.address); err != nil {
			return m, fmt.Errorf("%w, and name that with --node-ip", err)
		}
		m.addresses = []netip.Addr{m.address}
		m.mtu, err = host.MTU(m.address)
		return m, err
	}

	m.address = m.addresses[slices.IndexFunc(m.addresses, netip.Addr.Is4)]
	// At boot the address may still be on its way from a DHCP server.
	if err := h.WaitForOthers(ctx, "the address "+m.address.String(), func(context.Context) error {
		return host.HasAddress(m.address)
	}); err != nil {
		return m, err
	}
	m.mtu, err = host.MTU(m.address)
	return m, err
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
