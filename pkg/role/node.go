package role

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"appliance/pkg/lifecycle"
	"appliance/pkg/network/pods"
	"appliance/pkg/network/proxy"
	"appliance/pkg/node/host"
	"appliance/pkg/node/images"
	"appliance/pkg/node/kubelet"
	"appliance/pkg/node/payload"
	"appliance/pkg/node/runtime"
	"appliance/pkg/pki"
)

// node is the part of a role that runs pods.
type node struct {
	*process
	pki pki.Store
	// localURL reaches the API over loopback.
	localURL string
	taints   []corev1.Taint

	// These are set by the host component, which all others come after.
	machine machine
	limits  host.Limits
	// snapshotter is set by the containerd component.
	snapshotter string
}

// nodeComponents follow a role's own. Once the one named admitted is ready, the
// API knows this node's certificates and has its Node.
func (n *node) nodeComponents(admitted string) []lifecycle.Component {
	return []lifecycle.Component{
		{Name: "payload", After: []string{"host"}, Run: n.installPayload},
		{Name: "containerd", After: []string{"payload"}, Run: n.runContainerd},
		{Name: "images", After: []string{"containerd"}, Run: n.runImages},
		{Name: "resolver", After: []string{"host"}, Run: host.RunResolver},
		{Name: "pod-network", After: []string{admitted}, Run: n.runPodNetwork},
		{Name: "service-proxy", After: []string{admitted}, Run: n.runProxy},
		{Name: "kubelet", After: []string{"images", "resolver", "pod-network", "service-proxy"}, Run: n.runKubelet},
		lifecycle.Barrier("node", "kubelet"),
	}
}

// checkHost lists all that keeps this machine from running pods.
func (n *node) checkHost() (err error) {
	n.limits, err = host.FindLimits()
	return errors.Join(err, payload.Check(), host.CheckNode(),
		host.Port{Address: fmt.Sprintf(":%d", kubelet.Port), Purpose: "the kubelet"}.CheckFree(),
		host.Port{Address: kubelet.HealthAddress, Purpose: "the kubelet's health check"}.CheckFree())
}

func (n *node) installPayload(ctx context.Context, h *lifecycle.Handle) error {
	if err := payload.Install(n.dir.Bin()); err != nil {
		return err
	}
	return h.Idle(ctx, "")
}

func (n *node) runContainerd(ctx context.Context, h *lifecycle.Handle) (err error) {
	if n.snapshotter, err = runtime.Snapshotter(n.dir.Containerd()); err != nil {
		return err
	}
	return runtime.Run(ctx, h, runtime.Options{
		Root: n.dir.Containerd(), BinDir: n.dir.Bin(), CNIConfDir: pods.ConfDir, Snapshotter: n.snapshotter,
		SystemdCgroups: host.HasSystemd(), KeepOOMScores: n.limits.Fixed,
	})
}

func (n *node) runImages(ctx context.Context, h *lifecycle.Handle) error {
	return images.Run(ctx, h, images.Options{
		Socket: runtime.Socket, Namespace: runtime.Namespace, Snapshotter: n.snapshotter, Root: n.dir.Containerd(),
		Dir: n.dir.Images(),
	})
}

func (n *node) runPodNetwork(ctx context.Context, h *lifecycle.Handle) error {
	return pods.Run(ctx, h, pods.Options{
		Client: n.pki.Client(pki.Node, n.localURL), NodeName: n.machine.name,
		Pods: n.config.Network.Pods, Services: n.config.Network.Services, LinkMTU: n.machine.mtu,
	})
}

func (n *node) runProxy(ctx context.Context, h *lifecycle.Handle) error {
	return proxy.Run(ctx, h, proxy.Options{
		Client: n.pki.Client(pki.Proxy, n.localURL), NodeName: n.machine.name, Address: n.machine.address, Pods: n.config.Network.Pods,
	})
}

func (n *node) runKubelet(ctx context.Context, h *lifecycle.Handle) error {
	return kubelet.Run(ctx, h, kubelet.Options{
		NodeName: n.machine.name, Addresses: n.machine.addresses, Taints: n.taints,
		ServerURL: n.localURL, PKI: n.pki, RuntimeSocket: runtime.Socket, VolumePluginDir: n.dir.VolumePlugins(),
		DNS: n.config.Network.DNS, ClusterDomain: n.config.Network.Domain, ResolvConf: host.PodResolvConf,
		OOMScore: n.limits.OOMScore, MaxOpenFiles: n.limits.MaxOpenFiles,
	})
}
