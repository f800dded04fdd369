package pods

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLinksAreThoseOfLivePodsInAnyNetwork(t *testing.T) {
	dir := t.TempDir()
	record := func(netns string) string {
		return fmt.Sprintf(`{"kind": "cniCacheV1", "netns": %q, "cniArgs": [["K8S_POD_NAME", "web"], ["IgnoreUnknown", "1"], ["K8S_POD_NAMESPACE", "shop"]],
			"result": {"ips": [{"address": "10.42.0.5/24", "gateway": "10.42.0.1", "interface": 1}, {"address": "fd00:42::5/64"}]}}`, netns)
	}
	for name, text := range map[string]string{
		Name + "-live-eth0": record(dir), Name + "-dead-eth0": record(dir + "/gone"), Name + "-half-eth0": record(dir)[:100],
		"cni-loopback-live-lo": strings.Replace(record(dir), "{", `{"ifName": "lo", `, 1), "podman-live-eth0": strings.ReplaceAll(record(dir), "K8S_", ""),
		"multus-cni-network-other-eth0": strings.NewReplacer(`"web"`, `"db"`, ".5/24", ".6/24", "::5/64", "::6/64").Replace(record(dir)),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := fmt.Sprint(linksIn(dir)); got != "[{shop web [10.42.0.5 fd00:42::5]} {shop db [10.42.0.6 fd00:42::6]}]" {
		t.Errorf("got %s", got)
	}
}
