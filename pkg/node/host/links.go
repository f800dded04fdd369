package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"appliance/pkg/config"
)

// The apiserver refuses to advertise loopback, since pods can't reach it there.
// The stand-in is a bridge because any kernel that can run pods has that kind
// of link, and not all have dummy. It stays when the process ends, as pods do.
const (
	bridgeName    = "appliance0"
	bridgeAddress = config.StandIn
)

func ensureBridge() (netip.Addr, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = bridgeName
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attrs}); err != nil && !errors.Is(err, unix.EEXIST) {
		return netip.Addr{}, err
	}
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return netip.Addr{}, err
	}
	address := netip.MustParseAddr(bridgeAddress)
	if err := netlink.AddrReplace(bridge, &netlink.Addr{IPNet: netlink.NewIPNet(address.AsSlice())}); err != nil {
		return netip.Addr{}, err
	}
	return address, netlink.LinkSetUp(bridge)
}

// EnsureLoopback brings lo up, which it isn't in a new network namespace.
func EnsureLoopback() error {
	lo, err := netlink.LinkByName("lo")
	if err == nil && lo.Attrs().Flags&net.FlagUp == 0 {
		err = netlink.LinkSetUp(lo)
	}
	if err != nil {
		return fmt.Errorf("bringing up the loopback interface: %w; run `ip link set lo up`", err)
	}
	return nil
}

// IsStandIn tells whether the address is the one for a machine that has none.
func IsStandIn(address netip.Addr) bool { return address.String() == bridgeAddress }

// MTU is that of the interface that has the address.
func MTU(address netip.Addr) (int, error) {
	link, err := LinkWith(address)
	return link.MTU, err
}

// LinkWith finds the interface that has the address.
func LinkWith(address netip.Addr) (net.Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return net.Interface{}, err
	}
	for _, link := range links {
		// A pod's link may vanish between the two calls.
		if addresses, err := link.Addrs(); err == nil && slices.Contains(parseAddresses(addresses), address) {
			return link, nil
		}
	}
	return net.Interface{}, fmt.Errorf("no interface has the address %s", address)
}
