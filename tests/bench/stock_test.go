package bench

import (
	"errors"
	"flag"
	"net/netip"
	"os"
	"testing"
	"time"

	"appliance/pkg/config"
	"appliance/pkg/datadir"
	"appliance/pkg/pki"
	"appliance/tests/testhost"
)

const (
	nodeAddress = "192.0.2.10"
	stockDir    = "/var/lib/stock/"
	apiURL      = "https://127.0.0.1:6443"
)

var stockBinaries = flag.String("stock", "", "directory of upstream's own binaries")

// prepareStock sets up upstream's four programs with kubeadm's kind of settings,
// and Secrets encrypted as ours are. Their certificates are made before the
// clock starts; ours are not.
func prepareStock(b *testing.B, h *testhost.Host) contender {
	testhost.Must(b, os.CopyFS(h.Path(stockDir), os.DirFS(*stockBinaries)))
	network := config.Default().Network
	outside, in := pki.Store(h.Path(stockDir+"pki")), pki.Store(stockDir+"pki")
	_, err := outside.Ensure(pki.ServerLeaves(pki.ServerFacts{
		NodeName: "stock", NodeAddresses: []netip.Addr{netip.MustParseAddr(nodeAddress)},
		APIService: network.APIService(), ClusterDomain: network.Domain,
	}), false, time.Now())
	testhost.Must(b, err)
	for name, path := range map[pki.Name]string{
		pki.Admin: testhost.AdminKubeconfig, pki.ControllerManager: in.Kubeconfig(pki.ControllerManager), pki.Scheduler: in.Kubeconfig(pki.Scheduler),
	} {
		text, err := outside.PortableKubeconfig(name, apiURL)
		testhost.Must(b, errors.Join(err, datadir.WriteFile(h.Path(path), text, 0o600)))
	}

	return func(h *testhost.Host, apiReady func(*testhost.Process)) []*testhost.Process {
		etcd := h.Spawn(stockDir+"etcd", "--data-dir="+stockDir+"data", "--watch-progress-notify-interval=5s",
			"--listen-client-urls=https://127.0.0.1:2379", "--advertise-client-urls=https://127.0.0.1:2379",
			"--listen-peer-urls=http://127.0.0.1:2380", "--initial-advertise-peer-urls=http://127.0.0.1:2380",
			"--initial-cluster=default=http://127.0.0.1:2380", "--client-cert-auth", "--trusted-ca-file="+in.Cert(pki.EtcdCA),
			"--cert-file="+in.Cert(pki.EtcdPeer), "--key-file="+in.Key(pki.EtcdPeer))
		apiserver := h.Spawn(stockDir+"kube-apiserver", "--advertise-address="+nodeAddress,
			"--service-cluster-ip-range="+network.Services.String(),
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--client-ca-file="+in.Cert(pki.ClusterCA),
			"--tls-cert-file="+in.Cert(pki.APIServer), "--tls-private-key-file="+in.Key(pki.APIServer),
			"--etcd-servers=https://127.0.0.1:2379", "--etcd-cafile="+in.Cert(pki.EtcdCA),
			"--etcd-certfile="+in.Cert(pki.EtcdClient), "--etcd-keyfile="+in.Key(pki.EtcdClient),
			"--encryption-provider-config="+in.EncryptionConfig(), "--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+in.ServiceAccountKey(), "--service-account-signing-key-file="+in.ServiceAccountKey())
		apiReady(apiserver)
		controllers := h.Spawn(stockDir+"kube-controller-manager", "--kubeconfig="+in.Kubeconfig(pki.ControllerManager),
			"--bind-address=127.0.0.1", "--use-service-account-credentials", "--root-ca-file="+in.Cert(pki.ClusterCA),
			"--service-account-private-key-file="+in.ServiceAccountKey(), "--flex-volume-plugin-dir="+stockDir+"plugins",
			"--cluster-signing-cert-file="+in.Cert(pki.ClusterCA), "--cluster-signing-key-file="+in.Key(pki.ClusterCA),
			"--allocate-node-cidrs", "--cluster-cidr="+network.Pods.String())
		scheduler := h.Spawn(stockDir+"kube-scheduler", "--kubeconfig="+in.Kubeconfig(pki.Scheduler), "--bind-address=127.0.0.1")
		return []*testhost.Process{etcd, apiserver, controllers, scheduler}
	}
}
