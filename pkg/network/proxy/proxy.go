// Package proxy runs upstream's nftables service proxy. It leaves out the server
// around it, which exits when its Node changes and serves the whole process's
// metrics to anyone.
package proxy

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/kubernetes/pkg/proxy/apis/config"
	"k8s.io/kubernetes/pkg/proxy/apis/config/scheme"
	"k8s.io/kubernetes/pkg/proxy/healthcheck"
	"k8s.io/kubernetes/pkg/proxy/nftables"
	"k8s.io/kubernetes/pkg/proxy/util"
	"sigs.k8s.io/knftables"

	"appliance/pkg/lifecycle"
)

const (
	// table is upstream's name for it.
	table = "kube-proxy"
	// retryAfter is upstream's pause after a write of the rules has failed.
	retryAfter = 5 * time.Second
	lateAfter  = time.Minute
	checkEvery = 10 * time.Second
)

// Options configures the proxy.
type Options struct {
	Client   *rest.Config
	NodeName string
	Address  netip.Addr
	Pods     netip.Prefix
}

func settings() *config.KubeProxyConfiguration {
	return &config.KubeProxyConfiguration{
		SyncPeriod:    metav1.Duration{Duration: retryAfter},
		MinSyncPeriod: metav1.Duration{Duration: time.Second},
		// The bit that kube-proxy and other CNIs agree on.
		NFTables: config.KubeProxyNFTablesConfiguration{MasqueradeBit: new(int32(14))},
		// NodePorts answer on every address but loopback, so also on a new one.
		NodePortAddresses: []string{util.IPv4ZeroCIDR},
	}
}

// Run is the component. It is ready when the rules for all Services are in the
// kernel, where they outlast the process. It can run once in a process.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	access := rest.CopyConfig(opts.Client)
	access.Wrap(func(next http.RoundTripper) http.RoundTripper { return steady{next, h.Log} })
	client, err := kubernetes.NewForConfig(access)
	if err != nil {
		return err
	}
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()})
	if err := broadcaster.StartRecordingToSinkWithContext(ctx); err != nil {
		return err
	}
	// It is never served, only asked.
	health := healthcheck.NewProxyHealthServer("", lateAfter, nil)
	proxier, err := nftables.NewProxier(ctx, settings(), corev1.IPv4Protocol, util.NewDetectLocalByCIDR(opts.Pods.String()),
		opts.NodeName, opts.Address.AsSlice(), broadcaster.NewRecorder(scheme.Scheme, "kube-proxy"), health, false)
	if err != nil {
		return err
	}

	// The loop can't be stopped, and begins by reporting a write that it didn't make.
	go proxier.SyncLoop()
	if err := h.Wait(ctx, "its loop", writtenSince(health, time.Time{})); err != nil {
		return err
	}
	written := writtenSince(health, health.Health().LastUpdated)
	zone := &topology{proxier: proxier}
	feed(ctx, client, opts.NodeName, proxier, zone)
	if err := h.Wait(ctx, "the Services' rules", written); err != nil {
		return err
	}
	h.Check(written)
	h.Ready()
	return repair(ctx, zone.rewriteAll)
}

func writtenSince(health *healthcheck.ProxyHealthServer, since time.Time) lifecycle.Probe {
	return func(context.Context) error {
		if state := health.Health(); !state.Healthy || !state.LastUpdated.After(since) {
			return errors.New("the kernel doesn't have the current rules; the log has nft's errors")
		}
		return nil
	}
}

// repair notices that a firewall's reload has flushed the table. Left to itself,
// upstream would find out at the next change of a Service, or after an hour.
func repair(ctx context.Context, rewriteAll func()) error {
	nft, err := knftables.New(knftables.IPv4Family, table, knftables.UseNetlink)
	if err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(checkEvery):
		}
		if chains, err := nft.List(ctx, "chains"); err != nil || len(chains) == 0 {
			rewriteAll()
		}
	}
}
