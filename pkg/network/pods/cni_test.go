package pods

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/containernetworking/plugins/plugins/ipam/host-local/backend/allocator"
)

func TestHostLocalReadsEachFamily(t *testing.T) {
	four, six := netip.MustParsePrefix("10.42.1.0/24"), netip.MustParsePrefix("fd00:42:0:1::/64")
	for want, subnets := range map[string][]netip.Prefix{
		"10.42.1.1 0.0.0.0/0 ":                     {four},
		"fd00:42:0:1::1 ::/0 10.42.1.1 0.0.0.0/0 ": {six, four},
	} {
		text, _ := cniConfig(subnets, 1450)
		var list struct{ Plugins []json.RawMessage }
		if err := json.Unmarshal(text, &list); err != nil {
			t.Fatal(err)
		}
		conf, _, err := allocator.LoadIPAMConfig(append([]byte(`{"cniVersion": "1.0.0",`), list.Plugins[0][1:]...), "")
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for i, set := range conf.Ranges {
			got += fmt.Sprint(set[0].Gateway, " ", &conf.Routes[i].Dst, " ")
		}
		if got != want {
			t.Errorf("got %s", got)
		}
	}
}
