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

// awaitNodeIP is for a boot, when the address may still be on its way from a DHCP server.
func awaitNodeIP(ctx context.Context, h *lifecycle.Handle, c config.Config) error {
	if len(c.NodeIP) == 0 {
		return nil
	}
	return awaitAddress(ctx, h, firstIPv4(c.NodeIP))
}

func awaitAddress(ctx context.Context, h *lifecycle.Handle, address netip.Addr) error {
	return h.WaitForOthers(ctx, "the address "+address.String(), func(context.Context) error {
		return host.HasAddress(address)
	})
}

func firstIPv4(addresses []netip.Addr) netip.Addr {
	return addresses[slices.IndexFunc(addresses, netip.Addr.Is4)]
}

// locateMachine takes the configured addresses, or else preferred if others can
// reach that, or else the one that the routes suggest.
func locateMachine(name string, c config.Config, preferred netip.Addr) (m machine, err error) {
	m = machine{name: name, addresses: c.NodeIP}
	if len(m.addresses) == 0 {
		if !preferred.Is4() || !preferred.IsGlobalUnicast() {
			if preferred, err = host.NodeAddress(); err != nil {
				return m, err
			}
		}
		m.addresses = []netip.Addr{preferred}
	}
	m.address = firstIPv4(m.addresses)
	m.mtu, err = host.MTU(m.address)
	return m, err
}

func nodeName(chosen string) (string, error) {
	if chosen != "" {
		return chosen, nil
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
