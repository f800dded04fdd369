package etcd

import (
	"net/url"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"

	"appliance/pkg/logging"
	"appliance/pkg/pki"
)

// etcd listens on loopback only.
const (
	ClientAddress = "127.0.0.1:2379"
	PeerAddress   = "127.0.0.1:2380"
	// HTTPAddress takes /health and /metrics off the client port. Sharing it
	// would put gRPC behind Go's HTTP server, where reads can starve watches.
	HTTPAddress = "127.0.0.1:2382"
	ClientURL   = "https://" + ClientAddress
)

// Options configures etcd.
type Options struct {
	// Name is the member's name. It must not change.
	Name string
	Dir  string
	// Created is the file, outside Dir, that records that the member exists.
	Created string
	PKI     pki.Store
	Abort   logging.AbortFunc
	// Extra are the items of a config.ArgList.
	Extra []string
}

func (o Options) config() (*embed.Config, error) {
	client := []url.URL{{Scheme: "https", Host: ClientAddress}}
	peer := []url.URL{{Scheme: "https", Host: PeerAddress}}

	c := embed.NewConfig()
	sets := flagSets(c)
	c.Name, c.Dir = o.Name, o.Dir
	c.ListenClientUrls, c.AdvertiseClientUrls = client, client
	c.ListenPeerUrls, c.AdvertisePeerUrls = peer, peer
	c.ListenClientHttpUrls = []url.URL{{Scheme: "https", Host: HTTPAddress}}
	c.InitialCluster = c.InitialClusterFromName(o.Name)
	c.ClientTLSInfo, c.PeerTLSInfo = o.tls(pki.EtcdServer), o.tls(pki.EtcdPeer)
	// The JSON gateway would dial etcd with the server's certificate, which is
	// not a client's.
	c.EnableGRPCGateway = false
	// Keeps the apiserver's caches of quiet resources ahead of compaction.
	c.WatchProgressNotifyInterval = 5 * time.Second
	return c, applyExtra(c, sets, o.Extra)
}

func (o Options) tls(name pki.Name) transport.TLSInfo {
	return transport.TLSInfo{
		CertFile:       o.PKI.Cert(name),
		KeyFile:        o.PKI.Key(name),
		TrustedCAFile:  o.PKI.Trust(pki.EtcdCA),
		ClientCertAuth: true,
	}
}
