package etcd

import (
	"net/url"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// Each start replays a log that is long enough to be compacted, while the campaign is tried with no pause.
func TestALoneMemberCampaignsAtAnyMoment(t *testing.T) {
	t.Chdir(t.TempDir())
	for range 8 {
		c := embed.NewConfig()
		c.Dir, c.ZapLoggerBuilder, c.UnsafeNoFsync = "data", embed.NewZapLoggerBuilder(zap.NewNop()), true
		c.ListenClientUrls, c.ListenPeerUrls = []url.URL{{Scheme: "unix", Host: "client:0"}}, []url.URL{{Scheme: "unix", Host: "peer:0"}}
		// No election begins by itself meanwhile.
		c.TickMs, c.ElectionMs, c.InitialElectionTickAdvance = 5000, 50000, false
		member, err := embed.StartEtcd(c)
		must(t, err)
		for member.Server.Leader() == 0 {
			campaignAlone(t.Context(), member.Server)
		}
		<-member.Server.ReadyNotify()
		for range 150 {
			_, err := member.Server.Put(t.Context(), &etcdserverpb.PutRequest{Key: []byte("key")})
			must(t, err)
		}
		member.Close()
	}
}
