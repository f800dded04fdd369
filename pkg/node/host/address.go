package host

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// noDefaultRoute is the metric of an interface that has none.
const noDefaultRoute = math.MaxInt

// candidate is an IPv4 address on an interface that is up.
type candidate struct {
	link    string
	address netip.Addr
	// metric is that of the best default route through the interface.
	metric int
}

// NodeAddress picks the address that the node advertises: that of the default
// route's interface, or else of the first real interface. A machine with none
// gets a private address on a bridge of its own.
func NodeAddress() (netip.Addr, error) {
	if address, found, err := FindAddress(); found || err != nil {
		return address, err
	}
	address, err := ensureBridge()
	if err != nil {
		return netip.Addr{}, fmt.Errorf("this machine has no IPv4 address, and making the bridge %s for one failed: %w; give an interface an address", bridgeName, err)
	}
	return address, nil
}

// FindAddress is NodeAddress without the bridge, so it changes nothing.
func FindAddress() (address netip.Addr, found bool, err error) {
	candidates, err := listCandidates()
	if err != nil {
		return netip.Addr{}, false, fmt.Errorf("listing this machine's addresses: %w", err)
	}
	address, found = choose(candidates)
	return address, found, nil
}

func choose(candidates []candidate) (netip.Addr, bool) {
	usable := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		return !c.address.IsGlobalUnicast() || c.metric == noDefaultRoute && isContainerLink(c.link)
	})
	if len(usable) == 0 {
		return netip.Addr{}, false
	}
	return slices.MinFunc(usable, func(a, b candidate) int { return cmp.Compare(a.metric, b.metric) }).address, true
}

// isContainerLink knows the interfaces that lead to containers and virtual
// machines on this host, where no other node can be.
func isContainerLink(name string) bool {
	prefixes := []string{
		bridgeName, "cni", "flannel", "veth", "kube-", "cali", "cilium", "vxlan.calico", "tunl",
		"docker", "br-", "podman", "virbr", "lxcbr", "lxdbr", "incusbr",
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func listCandidates() ([]candidate, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	routes, err := netlink.RouteList(nil, unix.AF_INET)
	// An interrupted dump is complete enough: it raced with a route change.
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, err
	}
	var candidates []candidate
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 || link.Flags&net.FlagLoopback != 0 {
			continue
		}
		addresses, err := link.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range parseAddresses(addresses) {
			if address.Is4() {
				candidates = append(candidates, candidate{link.Name, address, defaultMetric(routes, link.Index)})
			}
		}
	}
	return candidates, nil
}

func defaultMetric(routes []netlink.Route, linkIndex int) int {
	metric := noDefaultRoute
	for _, route := range routes {
		if route.Dst != nil {
			if length, _ := route.Dst.Mask.Size(); length > 0 {
				continue
			}
		}
		isHop := func(hop *netlink.NexthopInfo) bool { return hop.LinkIndex == linkIndex }
		if route.LinkIndex == linkIndex || slices.ContainsFunc(route.MultiPath, isHop) {
			metric = min(metric, route.Priority)
		}
	}
	return metric
}

func parseAddresses(addresses []net.Addr) []netip.Addr {
	var parsed []netip.Addr
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			parsed = append(parsed, prefix.Addr())
		}
	}
	return parsed
}

// HasAddress fails unless one of this machine's interfaces has the address.
func HasAddress(address netip.Addr) error {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return err
	}
	if !slices.Contains(parseAddresses(all), address) {
		return errors.New("no interface has it; bring the network up, or correct the option that names it")
	}
	return nil
}
