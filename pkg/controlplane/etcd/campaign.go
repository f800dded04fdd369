package etcd

import (
	"context"
	"expvar"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// campaignAlone spares a lone member the wait, of up to a second, for a leader that can't exist.
func campaignAlone(ctx context.Context, server *etcdserver.EtcdServer) {
	// etcd applies its log, and compacts it, before it tells raft. A campaign
	// in between looks for entries that are gone, and panics.
	status := raftStatus()
	hasApplied := status.Applied > 0 && status.Applied == status.GetCommit() && server.AppliedIndex() >= status.Applied
	if !hasApplied || status.RaftState != raft.StateFollower || len(server.Cluster().Members()) != 1 {
		return
	}
	// A new leader looks for its term in the database, and logs an error while that is still in the batch.
	server.Backend().ForceCommit()
	// This is the message with which a leader hands over.
	_ = server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &status.ID, To: &status.ID}) // else the wait ends by itself
}

// raftStatus is that of the member that this process has started last. etcd tells it in no other way.
func raftStatus() (status raft.Status) {
	if published, ok := expvar.Get("raft.status").(expvar.Func); ok {
		status, _ = published().(raft.Status)
	}
	return status
}
