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

// node is this machine as the cluster knows it.
type node struct {
	name      string
	addresses []netip.Addr
	// address is the one of addresses that is in the Services' family.
	address netip.Addr
}

func findNode(ctx context.Context, h *lifecycle.Handle, c config.Config) (n node, err error) {
	if n.name, err = nodeName(c); err != nil {
		return n, err
	}
	if n.addresses = c.NodeIP; len(n.addresses) == 0 {
		if n.address, err = host.NodeAddress(); err != nil {
			return n, err
		}
		if err := c.Network.CheckNodeAddress(n.address); err != nil {
			return n, fmt.Errorf("%w, and name that with --node-ip", err)
		}
		n.addresses = []netip.Addr{n.address}
		return n, nil
	}

	n.address = n.addresses[slices.IndexFunc(n.addresses, netip.Addr.Is4)]
	// At boot the address may still be on its way from a DHCP server.
	return n, h.WaitForOthers(ctx, "the address "+n.address.String(), func(context.Context) error {
		return host.HasAddress(n.address)
	})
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
