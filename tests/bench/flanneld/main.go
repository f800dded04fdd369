// Flanneld is flannel's daemon for the benchmark's stock nodes, with VXLAN and nftables alone:
// upstream's own main would bring a cloud's libraries into go.mod. It also writes the
// CNI configuration that flannel's plugin would hand to the bridge.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"sync"

	"github.com/flannel-io/flannel/pkg/backend"
	"github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/flannel-io/flannel/pkg/trafficmngr/nftables"
)

const cni = `{"cniVersion": "1.0.0", "name": "cbr0", "plugins": [
	{"type": "bridge", "mtu": %d, "isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "subnet": %q}},
	{"type": "portmap", "capabilities": {"portMappings": true}}]}`

func main() { log.Fatal(run(context.Background(), os.Args[1], os.Args[2], net.ParseIP(os.Args[3]))) }

func run(ctx context.Context, kubeconfig, configFile string, address net.IP) error {
	link, err := ip.GetInterfaceByIP(address)
	if err != nil {
		return err
	}
	subnets, err := kube.NewSubnetManager(ctx, "", kubeconfig, "flannel.alpha.coreos.com", configFile, false)
	if err != nil {
		return err
	}
	config, err := subnets.GetNetworkConfig(ctx)
	if err != nil {
		return err
	}
	overlay, err := vxlan.New(subnets, &backend.ExternalInterface{Iface: link, IfaceName: link.Name, IfaceAddr: address, ExtAddr: address})
	if err != nil {
		return err
	}
	network, err := overlay.RegisterNetwork(ctx, new(sync.WaitGroup), config)
	if err != nil {
		return err
	}
	var rules nftables.NFTablesManager
	if err := rules.Init(ctx); err != nil {
		return err
	}
	own := network.Lease()
	if err := rules.SetupAndEnsureMasqRules(ctx, config.Network, own.Subnet, config.Network, ip.IP6Net{}, ip.IP6Net{}, ip.IP6Net{}, own, 5, false); err != nil {
		return err
	}
	rules.SetupAndEnsureForwardRules(ctx, config.Network, ip.IP6Net{}, 5)
	if err := os.WriteFile("/etc/cni/net.d/10-flannel.conflist", fmt.Appendf(nil, cni, network.MTU(), own.Subnet), 0o644); err != nil {
		return err
	}
	network.Run(ctx)
	return ctx.Err()
}
