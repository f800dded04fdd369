package pods

import (
	"encoding/json"
	"net/netip"

	"appliance/pkg/datadir"
)

const (
	// ConfDir is where runtimes and other CNIs expect the configuration.
	ConfDir  = "/etc/cni/net.d"
	confFile = ConfDir + "/10-appliance.conflist"
)

type (
	confList struct {
		CNIVersion string   `json:"cniVersion"`
		Name       string   `json:"name"`
		Plugins    []plugin `json:"plugins"`
	}
	plugin struct {
		Type         string       `json:"type"`
		MTU          int          `json:"mtu,omitzero"`
		IPAM         ipam         `json:"ipam,omitzero"`
		Backend      string       `json:"backend,omitzero"`
		Capabilities capabilities `json:"capabilities,omitzero"`
	}
	ipam struct {
		Type    string       `json:"type"`
		Subnet  netip.Prefix `json:"subnet"`
		Routes  []route      `json:"routes"`
		DataDir string       `json:"dataDir"`
	}
	route struct {
		Dst string `json:"dst"`
	}
	capabilities struct {
		PortMappings bool `json:"portMappings"`
	}
)

// cniConfig gives each pod a routed link of its own. A bridge would need the
// module br_netfilter, which then filters the machine's other bridges too.
func cniConfig(subnet netip.Prefix, mtu int) ([]byte, error) {
	text, err := json.MarshalIndent(confList{
		CNIVersion: "1.0.0", Name: "appliance",
		Plugins: []plugin{
			{Type: "ptp", MTU: mtu, IPAM: ipam{
				Type: "host-local", Subnet: subnet, Routes: []route{{Dst: "0.0.0.0/0"}},
				// On disk, each power cut could leak the addresses that were in use.
				DataDir: datadir.Run + "/addresses",
			}},
			{Type: "portmap", Backend: "nftables", Capabilities: capabilities{PortMappings: true}},
		},
	}, "", "  ")
	return append(text, '\n'), err
}
