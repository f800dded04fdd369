package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// StandIn is the address of a server that has none.
const StandIn = "10.44.0.1"

const (
	widestRange = 8
	// Each node gets a /24 of the pods' range.
	narrowestPods     = 24
	narrowestServices = 28
)

func rangeOptions() []option {
	return []option{
		scalar("cluster-cidr", "`range` of pods' addresses, of which each node gets a /24; fixed at first boot",
			func(c *Config) *netip.Prefix { return &c.Network.Pods }, parseRange(narrowestPods)),
		scalar("service-cidr", "`range` of Services' addresses; fixed at first boot",
			func(c *Config) *netip.Prefix { return &c.Network.Services }, parseRange(narrowestServices)),
	}
}

func parseRange(narrowest int) func(string) (netip.Prefix, error) {
	return func(text string) (netip.Prefix, error) {
		prefix, err := netip.ParsePrefix(text)
		switch {
		case strings.Contains(text, ":"):
			err = fmt.Errorf("%q has IPv6, and the cluster's ranges are IPv4; give one like 10.100.0.0/16", text)
		case err != nil:
			err = fmt.Errorf("%q is not a range; write one like 10.100.0.0/16", text)
		case prefix.Bits() < widestRange || prefix.Bits() > narrowest:
			err = fmt.Errorf("%s is too large or too small; choose from /%d to /%d", prefix, widestRange, narrowest)
		case prefix != prefix.Masked():
			err = fmt.Errorf("%s doesn't start at its first address; write %s", prefix, prefix.Masked())
		case !prefix.Addr().Next().IsGlobalUnicast() || prefix.Addr().As4()[0] == 0:
			err = fmt.Errorf("%s can't be routed; choose a private range like 10.100.0.0/16", prefix)
		}
		return prefix, err
	}
}

// serviceAddress is the range's nth or, in a smaller range, the last that a Service may have.
func (n Network) serviceAddress(nth int) netip.Addr {
	address := n.Services.Addr()
	for i := 0; i < nth && n.Services.Contains(address.Next().Next()); i++ {
		address = address.Next()
	}
	return address
}

// CheckNodeAddress refuses an address that pods or Services could also get.
func (n Network) CheckNodeAddress(address netip.Addr) error {
	for _, reserved := range []netip.Prefix{n.Pods, n.Services} {
		if reserved.Contains(address) {
			return fmt.Errorf("%s lies in the cluster's own range %s; give the node an address outside it", address, reserved)
		}
	}
	return nil
}

func (c Config) checkRanges(found *placed) {
	n := c.Network
	if n.Pods.Overlaps(n.Services) {
		found.add(found.oneOf("service-cidr", "cluster-cidr"), fmt.Errorf("the Services' %s overlaps the pods' %s; choose ranges that lie apart", n.Services, n.Pods))
	}
	check := func(option string, addresses ...netip.Addr) {
		var all error
		for _, address := range addresses {
			all = errors.Join(all, n.CheckNodeAddress(address))
		}
		if all != nil {
			found.add(option, all)
		}
	}
	if len(c.NodeIP) == 0 && !c.API.Bound().IsGlobalUnicast() {
		for _, r := range []struct {
			option string
			netip.Prefix
		}{{"cluster-cidr", n.Pods}, {"service-cidr", n.Services}} {
			if r.Contains(netip.MustParseAddr(StandIn)) {
				found.add(r.option, fmt.Errorf("%s holds %s, which a server takes if it boots with no address; choose another range, or set node-ip", r.Prefix, StandIn))
			}
		}
	}
	check("node-ip", c.NodeIP...)
	check("advertise-address", c.API.Advertise)
	check("bind-address", c.API.Bind)
	if err := n.checkDNS(); err != nil {
		found.add("cluster-dns", err)
	}
}
