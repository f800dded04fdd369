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

// Links lists this node's. They are known here before a pod's first container starts, and to the API only after its last.
func Links() []Link { return linksIn(ResultsDir) }

func linksIn(dir string) (all []Link) {
	paths, _ := filepath.Glob(filepath.Join(dir, Name+"-*")) // only the pattern could be wrong
	for _, path := range paths {
		var record struct {
			NetNS   string
			CNIArgs [][2]string
			Result  struct {
				IPs []struct{ Address netip.Prefix }
			}
		}
		if text, _ := os.ReadFile(path); json.Unmarshal(text, &record) != nil {
			continue
		}
		// A file from before a power cut may name an address that another pod has now.
		if _, err := os.Stat(record.NetNS); err != nil {
			continue
		}
		var link Link
		for _, arg := range record.CNIArgs {
			switch arg[0] {
			case "K8S_POD_NAMESPACE":
				link.Namespace = arg[1]
			case "K8S_POD_NAME":
				link.Pod = arg[1]
			}
		}
		for _, ip := range record.Result.IPs {
			link.Addresses = append(link.Addresses, ip.Address.Addr())
		}
		all = append(all, link)
	}
	return all
}
