package pods

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
)

// ResultsDir has a file for each link that the CNI library has made, for any runtime.
const ResultsDir = "/var/lib/cni/results"

// Link is a pod's way to the network.
type Link struct {
	Namespace, Pod string
	Addresses      []netip.Addr
}

// record is such a file.
type record struct {
	ContainerID, IfName, NetNS string
	CNIArgs                    [][2]string
	CapabilityArgs             runtimeConfig
	Result                     json.RawMessage
}

// recordsIn takes any network's name: behind a plugin like Multus, it is not ours.
func recordsIn(dir string) (live []record) {
	files, _ := os.ReadDir(dir) // it is made for the first pod
	for _, file := range files {
		var r record
		if text, _ := os.ReadFile(filepath.Join(dir, file.Name())); json.Unmarshal(text, &r) != nil || r.IfName == "lo" {
			continue
		}
		// A file from before a power cut may name an address that another pod has now.
		if _, err := os.Stat(r.NetNS); err == nil {
			live = append(live, r)
		}
	}
	return live
}

func (r record) link() (link Link) {
	for _, arg := range r.CNIArgs {
		switch arg[0] {
		case "K8S_POD_NAMESPACE":
			link.Namespace = arg[1]
		case "K8S_POD_NAME":
			link.Pod = arg[1]
		}
	}
	var result struct {
		IPs []struct{ Address netip.Prefix }
	}
	if json.Unmarshal(r.Result, &result) == nil {
		for _, ip := range result.IPs {
			link.Addresses = append(link.Addresses, ip.Address.Addr())
		}
	}
	return link
}

// Links lists this node's. They are known here before a pod's first container starts, and to the API only after its last.
func Links() []Link { return linksIn(ResultsDir) }

func linksIn(dir string) (all []Link) {
	for _, r := range recordsIn(dir) {
		if link := r.link(); link.Pod != "" {
			all = append(all, link)
		}
	}
	return all
}
