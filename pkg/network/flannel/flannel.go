// Package flannel carries pods' packets between nodes, with flannel's VXLAN
// backend. All that it sets up outlasts the process.
package flannel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/flannel-io/flannel/pkg/backend"
	"github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"appliance/pkg/datadir"
	"appliance/pkg/lifecycle"
	"appliance/pkg/node/host"
	"appliance/pkg/node/peers"
	"appliance/pkg/pki"
)

const (
	// port is flannel's and the kernel's default.
	port = 8472
	// annotations starts those by which the nodes find each other.
	annotations = "flannel.alpha.coreos.com"
	confFile    = datadir.Run + "/flannel.json"
)

// Options configures the overlay.
type Options struct {
	ServerURL string
	PKI       pki.Store
	// NodeName's Node must have its share of Pods.
	NodeName string
	Address  netip.Addr
	Pods     netip.Prefix
}

// Run is the component. A node that is alone needs no VXLAN in its kernel, and
// opens no port for it.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	if err := opts.prepare(); err != nil {
		return err
	}
	if err := peers.Watch(ctx, opts.PKI.Client(pki.Overlay, opts.ServerURL), opts.NodeName, func(alone bool) bool {
		if alone {
			h.ReadyWith("off until the cluster has another node")
		}
		return alone
	}); err != nil {
		return err
	}

	var network backend.Network
	if err := h.WaitForOthers(ctx, "the link to the other nodes", func(attempt context.Context) (err error) {
		// Upstream's loops can't be stopped safely, so after a success they end with the process.
		lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
		keep := context.AfterFunc(attempt, cancel)
		if network, err = opts.register(lasting); err == nil && !keep() {
			err = attempt.Err()
		}
		return err
	}); err != nil {
		return err
	}
	go network.Run(context.WithoutCancel(ctx))
	return h.Idle(ctx, fmt.Sprint("VXLAN at ", netip.AddrPortFrom(opts.Address, port)))
}

// prepare leaves the settings where flannel looks for them.
func (o Options) prepare() error {
	type backendConf struct {
		Type string
		Port int
	}
	conf, err := json.Marshal(struct {
		Network netip.Prefix
		Backend backendConf
	}{o.Pods, backendConf{"vxlan", port}})
	if err != nil {
		return err
	}
	return errors.Join(datadir.WriteFile(confFile, conf, 0o644), o.PKI.WriteKubeconfig(pki.Overlay, o.ServerURL), os.Setenv("NODE_NAME", o.NodeName))
}

// register makes the link, and tells the other nodes of it.
func (o Options) register(ctx context.Context) (backend.Network, error) {
	link, err := host.LinkWith(o.Address)
	if err != nil {
		return nil, err
	}
	if err := o.ensureAnnotations(ctx); err != nil {
		return nil, err
	}
	subnets, err := kube.NewSubnetManager(ctx, "", o.PKI.Kubeconfig(pki.Overlay), annotations, confFile, false)
	if err != nil {
		return nil, err
	}
	conf, err := subnets.GetNetworkConfig(ctx)
	if err != nil {
		return nil, err
	}
	address := net.IP(o.Address.AsSlice())
	overlay, err := vxlan.New(subnets, &backend.ExternalInterface{Iface: &link, IfaceName: link.Name, IfaceAddr: address, ExtAddr: address})
	if err != nil {
		return nil, err
	}
	network, err := overlay.RegisterNetwork(ctx, new(sync.WaitGroup), conf)
	return network, explain(err)
}

// ensureAnnotations is for flannel's sake, which panics on a Node that has none.
func (o Options) ensureAnnotations(ctx context.Context) error {
	client, err := coreclient.NewForConfig(o.PKI.Client(pki.Overlay, o.ServerURL))
	if err != nil {
		return err
	}
	node, err := client.Nodes().Get(ctx, o.NodeName, metav1.GetOptions{})
	if err == nil && len(node.Annotations) == 0 {
		const patch = `{"metadata": {"annotations": {"` + annotations + `/backend-type": "vxlan"}}}`
		_, err = client.Nodes().Patch(ctx, o.NodeName, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	}
	return err
}

// explain goes by the text, as flannel doesn't always wrap the kernel's errors.
func explain(err error) error {
	switch {
	case err == nil:
	case strings.Contains(err.Error(), unix.EOPNOTSUPP.Error()):
		return fmt.Errorf("%w; the kernel lacks the module vxlan: install it (linux-modules-extra on Ubuntu)", err)
	case strings.Contains(err.Error(), unix.EADDRINUSE.Error()):
		return fmt.Errorf("%w; stop the program or remove the link that has UDP port %d", err, port)
	}
	return err
}
