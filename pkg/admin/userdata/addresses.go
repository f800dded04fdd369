package userdata

import (
	"cmp"
	"slices"
	"strings"

	"appliance/pkg/base/yamlfile"
	"appliance/pkg/config"
)

var ipFamilies = map[string][]config.Family{
	"ipv4":            {config.IPv4},
	"ipv6":            {config.IPv6},
	"dual-stack":      {config.IPv4, config.IPv6},
	"dual-stack-ipv6": {config.IPv6, config.IPv4},
}

// addRanges returns the IP families that the spec names, if any, and adds their default ranges to f.
func addRanges(f *configFile, value yamlfile.Value) []config.Family {
	families := ipFamilies[choose(value, "an IP family", "ipv4", "ipv6", "dual-stack", "dual-stack-ipv6")]
	add := func(key string, defaults map[config.Family]string) {
		var ranges []string
		for _, family := range families {
			ranges = append(ranges, defaults[family])
		}
		if _, given := f.find(key); !given {
			f.derive(key, strings.Join(ranges, ","), value)
		}
	}
	if slices.Contains(families, config.IPv6) {
		usual := config.Default().Network
		add("cluster-cidr", map[config.Family]string{config.IPv4: usual.Pods.String(), config.IPv6: "fd00:42::/56"})
		add("service-cidr", map[config.Family]string{config.IPv4: usual.Services.String(), config.IPv6: "fd00:43::/112"})
	}
	return families
}

func checkFamilies(value yamlfile.Value, families []config.Family, c config.Config) {
	if families == nil {
		return
	}
	if !slices.Equal(families, c.Network.Families()) {
		value.Refuse("the ranges under config are %v; make the two agree, or leave this out", c.Network.Families())
	} else if err := config.CheckNodeIP(c.NodeIP, families[0]); err != nil {
		value.Refuse("node-ip: %v", err)
	}
}

func (r *reader) refusePinned(f *configFile) {
	c := r.node.config
	if r.provider.moves && (len(c.NodeIP) > 0 || r.role == server && cmp.Or(c.API.Advertise, c.API.Bound()).IsGlobalUnicast()) {
		value, _ := f.find("node-ip", "advertise-address", "bind-address")
		value.Refuse("a machine of %s gets a new address when it starts again, and a node follows that only if none is set; leave it out, or choose an interface with flannel-iface", r.provider.name)
	}
}
