package apiserver

import (
	"net"
	"net/netip"

	"k8s.io/apiserver/pkg/authentication/authenticator"

	"appliance/pkg/pki"
)

// Options configures the apiserver.
type Options struct {
	// Listener belongs to the apiserver, even after Run has returned.
	Listener net.Listener
	// LocalURL reaches Listener over loopback.
	LocalURL string
	// Advertise is the address behind the `kubernetes` Service.
	Advertise     netip.Addr
	Services      netip.Prefix
	ClusterDomain string
	// FormerDomains are those whose service-account tokens are still accepted.
	FormerDomains []string
	EtcdURL       string
	PKI           pki.Store
	// Tokens, if set, knows further bearer tokens.
	Tokens authenticator.Token
}

func (o Options) args() []string {
	// The first issuer signs.
	var issuers []string
	for _, domain := range append([]string{o.ClusterDomain}, o.FormerDomains...) {
		issuers = append(issuers, "--service-account-issuer=https://kubernetes.default.svc."+domain)
	}
	return append(issuers, []string{
		"--advertise-address=" + o.Advertise.String(),
		"--service-cluster-ip-range=" + o.Services.String(),
		"--tls-cert-file=" + o.PKI.Cert(pki.APIServer),
		"--tls-private-key-file=" + o.PKI.Key(pki.APIServer),

		"--client-ca-file=" + o.PKI.Cert(pki.ClusterCA),
		"--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",

		"--etcd-servers=" + o.EtcdURL,
		"--etcd-cafile=" + o.PKI.Cert(pki.EtcdCA),
		"--etcd-certfile=" + o.PKI.Cert(pki.EtcdClient),
		"--etcd-keyfile=" + o.PKI.Key(pki.EtcdClient),
		"--encryption-provider-config=" + o.PKI.EncryptionConfig(),

		"--service-account-key-file=" + o.PKI.ServiceAccountKey(),
		"--service-account-signing-key-file=" + o.PKI.ServiceAccountKey(),

		"--kubelet-certificate-authority=" + o.PKI.Cert(pki.KubeletCA),
		"--kubelet-client-certificate=" + o.PKI.Cert(pki.KubeletClient),
		"--kubelet-client-key=" + o.PKI.Key(pki.KubeletClient),
		// Upstream tries the hostname first, which small networks can't resolve.
		"--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname",

		"--requestheader-client-ca-file=" + o.PKI.Cert(pki.FrontProxyCA),
		"--requestheader-allowed-names=" + pki.FrontProxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-uid-headers=X-Remote-Uid",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + o.PKI.Cert(pki.FrontProxyClient),
		"--proxy-client-key-file=" + o.PKI.Key(pki.FrontProxyClient),

		// Without these, one open watch holds a shutdown for a minute.
		"--shutdown-watch-termination-grace-period=2s",
		"--shutdown-send-retry-after=true",
	}...)
}
