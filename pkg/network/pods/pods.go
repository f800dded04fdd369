// Package pods connects this node's pods: to each other, to the node, and to
// the world outside the cluster. All that it sets up outlasts the process.
package pods

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/knftables"

	"appliance/pkg/config"
	"appliance/pkg/datadir"
	"appliance/pkg/lifecycle"
)

// A firewall that reloads flushes every table, ours too.
const repairEvery = 10 * time.Second

// Options configures the pod network.
type Options struct {
	// Client may read the Node.
	Client         *rest.Config
	NodeName       string
	Pods, Services netip.Prefix
	// SecondPods and SecondServices are in the other family, or zero.
	SecondPods, SecondServices netip.Prefix
	// Addresses are the node's.
	Addresses []netip.Addr
	// LinkMTU is that of the node's own interface.
	LinkMTU int
	// BinDir has the plugins.
	BinDir string
	// OtherCNI leaves all to that but the way to Services.
	OtherCNI bool
	// Got, if set, is told the node's subnets before the component is ready.
	Got func([]netip.Prefix)
}

// mtu is fixed when a pod starts, so it leaves room for a VXLAN header
// whether or not the cluster has a second node, and that backend, by then.
func (o Options) mtu() int {
	plan := config.Network{Pods: o.Pods, SecondPods: o.SecondPods}
	if slices.Contains(plan.Families(), config.IPv6) {
		return max(o.LinkMTU-plan.Overhead(), config.LeastIPv6MTU)
	}
	return o.LinkMTU - plan.Overhead()
}

// Run is the component.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	ensure, err := opts.prepareKernel(ctx, h)
	if err != nil {
		return err
	}
	note := "left to a CNI of your own"
	if opts.OtherCNI {
		if err := os.Remove(ConfFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	} else {
		subnets, err := awaitSubnets(ctx, h, opts)
		if err != nil {
			return err
		}
		if opts.Got != nil {
			opts.Got(subnets)
		}
		conf, err := cniConfig(subnets, opts.mtu())
		if err != nil {
			return err
		}
		if err := datadir.WriteFile(ConfFile, conf, 0o644); err != nil {
			return err
		}
		note = "pods get " + config.JoinRanges(subnets...)
	}
	return h.Keep(ctx, "the kernel to take the pod network's settings", repairEvery, ensure, func() string { return note })
}

// prepareKernel gives what repairs its work.
func (o Options) prepareKernel(ctx context.Context, h *lifecycle.Handle) (ensure lifecycle.Probe, err error) {
	kernels := slices.DeleteFunc([]kernel{{pods: o.Pods, services: o.Services}, {pods: o.SecondPods, services: o.SecondServices}},
		func(k kernel) bool { return !k.pods.IsValid() })
	for i := range kernels {
		k := &kernels[i]
		k.address, k.mtu, k.servicesOnly = config.FamilyOf(k.pods.Addr()).First(o.Addresses...), o.mtu(), o.OtherCNI
		k.mapPorts = func(ctx context.Context, family knftables.Family) {
			if err := restoreHostPorts(ctx, family, o.BinDir); err != nil {
				h.Log.WithError(err).Warn("a hostPort doesn't answer; recreate its pod")
			}
		}
		if k.nft, err = knftables.New(k.family(), Name, knftables.UseNetlink); err != nil {
			return nil, err
		}
		if err := errors.Join(k.writeRules(ctx), k.ensure(ctx)); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context) (err error) {
		for _, k := range kernels {
			err = errors.Join(err, k.ensure(ctx))
		}
		return err
	}, nil
}

// awaitSubnets has no deadline, as the controller-manager that hands subnets out
// may itself be waiting for others.
func awaitSubnets(ctx context.Context, h *lifecycle.Handle, opts Options) (subnets []netip.Prefix, err error) {
	opts.Client.QPS = -1 // the wait paces itself
	client, err := coreclient.NewForConfig(opts.Client)
	if err != nil {
		return nil, err
	}
	err = h.WaitForOthers(ctx, "this node's share of the pod range", func(ctx context.Context) error {
		node, err := client.Nodes().Get(ctx, opts.NodeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(node.Spec.PodCIDRs) == 0 {
			return errors.New("the controller-manager has not set the Node's podCIDR")
		}
		subnets = make([]netip.Prefix, len(node.Spec.PodCIDRs))
		for i, text := range node.Spec.PodCIDRs {
			if subnets[i], err = netip.ParsePrefix(text); err != nil {
				return err
			}
		}
		return nil
	})
	return subnets, err
}
