package role

import (
	"context"
	"net/netip"

	"appliance/pkg/config"
	"appliance/pkg/lifecycle"
	"appliance/pkg/network/dnsaddress"
	"appliance/pkg/pki"
	"appliance/pkg/spread"
)

func (s *server) settleDNSAddress(ctx context.Context, h *lifecycle.Handle) error {
	if s.config.Addons.Disables(config.FeatureCoreDNS) {
		return h.Idle(ctx, "")
	}
	return dnsaddress.Run(ctx, h, dnsaddress.Options{
		Client: s.pki.Client(pki.AddonManager, s.localURL), Wanted: s.config.Network.DNS,
		Use: func(address netip.Addr) { s.network.DNS = address },
	})
}

func (s *server) spreadDNS(ctx context.Context, h *lifecycle.Handle) error {
	return spread.Run(ctx, h, spread.Options{
		Client: s.pki.Client(pki.AddonManager, s.localURL), Namespace: "kube-system", Deployment: "coredns", Selector: "k8s-app=kube-dns",
	})
}
