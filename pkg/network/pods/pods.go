// Package pods connects this node's pods: to each other, to the node, and to
// the world outside the cluster. All that it sets up outlasts the process.
package pods

import (
	"context"
	"errors"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/knftables"

	"appliance/pkg/datadir"
	"appliance/pkg/lifecycle"
)

const (
	// A pod's MTU is fixed when it starts, so it leaves room for a VXLAN header
	// whether or not the cluster has a second node by then.
	overlayHeader = 50
	// A firewall that reloads flushes every table, ours too.
	repairEvery = 10 * time.Second
)

// Options configures the pod network.
type Options struct {
	// Client may read the Node.
	Client         *rest.Config
	NodeName       string
	Pods, Services netip.Prefix
	// LinkMTU is that of the node's own interface.
	LinkMTU int
}

// Run is the component.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	nft, err := knftables.New(knftables.IPv4Family, table, knftables.UseNetlink)
	if err != nil {
		return err
	}
	k := kernel{pods: opts.Pods, services: opts.Services, mtu: opts.LinkMTU - overlayHeader, nft: nft}
	if err := errors.Join(k.writeRules(ctx), k.ensure(ctx)); err != nil {
		return err
	}
	subnet, err := awaitSubnet(ctx, h, opts)
	if err != nil {
		return err
	}
	config, err := cniConfig(subnet, k.mtu)
	if err != nil {
		return err
	}
	if err := datadir.WriteFile(confFile, config, 0o644); err != nil {
		return err
	}
	return h.Keep(ctx, "the kernel to take the pod network's settings", repairEvery, k.ensure,
		func() string { return "pods get " + subnet.String() })
}

// awaitSubnet has no deadline, as the controller-manager that hands subnets out
// may itself be waiting for others.
func awaitSubnet(ctx context.Context, h *lifecycle.Handle, opts Options) (subnet netip.Prefix, err error) {
	opts.Client.QPS = -1 // the wait paces itself
	client, err := coreclient.NewForConfig(opts.Client)
	if err != nil {
		return subnet, err
	}
	err = h.WaitForOthers(ctx, "this node's share of the pod range", func(ctx context.Context) error {
		node, err := client.Nodes().Get(ctx, opts.NodeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node.Spec.PodCIDR == "" {
			return errors.New("the controller-manager has not set the Node's podCIDR")
		}
		subnet, err = netip.ParsePrefix(node.Spec.PodCIDR)
		return err
	})
	return subnet, err
}
