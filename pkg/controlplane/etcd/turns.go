package etcd

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
)

const (
	// turnKey exists while a member defragments, during which it serves no request. It is outside the apiserver's prefix.
	turnKey = "/appliance/defragmenting"
	// turnTTL frees the turn of a member that has died. One that defragments can't renew its lease.
	turnTTL = 10 * time.Minute
	// releaseTimeout fits in a stop.
	releaseTimeout = 3 * time.Second
	// leaderLooks give every follower time to see its own waste, and to take its turn first.
	leaderLooks = 4
	// alarmPatience is for each member ahead, which may be down or unable to make room.
	alarmPatience = 30 * time.Second
)

var errNotItsTurn = errors.New("another member is defragmenting")

// turns is what a member remembers while it waits for the others.
type turns struct {
	// quietLooks counts those in a row at which no member had the turn.
	quietLooks   int
	waitingSince time.Time
}

func (u *upkeep) isAlone() bool { return len(u.server.Cluster().Members()) == 1 }

// mayDefragment is true when no member has the turn, and for the leader when none has wanted it for a while.
func (u *upkeep) mayDefragment(ctx context.Context) bool {
	if u.isAlone() {
		return true
	}
	held, err := u.server.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(turnKey), CountOnly: true, Serializable: true})
	if err != nil || held.Count > 0 || u.server.Leader() == 0 {
		u.quietLooks = 0
		return false
	}
	u.quietLooks++
	return u.server.Leader() != u.server.MemberID() || u.quietLooks > leaderLooks
}

// inTurn runs work while this member holds turnKey.
func (u *upkeep) inTurn(ctx context.Context, work func() error) (err error) {
	if u.isAlone() {
		return work()
	}
	lease, err := u.server.LeaseGrant(ctx, &etcdserverpb.LeaseGrantRequest{TTL: int64(turnTTL.Seconds())})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		if _, err := u.server.LeaseRevoke(ctx, &etcdserverpb.LeaseRevokeRequest{ID: lease.ID}); err != nil {
			u.log.WithError(err).Debug("the turn to defragment may last until its lease ends")
		}
	}()
	claim := &etcdserverpb.PutRequest{Key: []byte(turnKey), Value: []byte(u.Name), Lease: lease.ID}
	taken, err := u.server.Txn(ctx, &etcdserverpb.TxnRequest{
		Compare: []*etcdserverpb.Compare{{Key: claim.Key, Target: etcdserverpb.Compare_CREATE, TargetUnion: &etcdserverpb.Compare_CreateRevision{}}},
		Success: []*etcdserverpb.RequestOp{{Request: &etcdserverpb.RequestOp_RequestPut{RequestPut: claim}}},
	})
	if err != nil {
		return err
	}
	if !taken.Succeeded {
		return errNotItsTurn
	}
	return work()
}

// mayRelieve takes the alarms for a queue, as a full database takes no turnKey. A member leaves it by lifting
// its own. The leader is last, and stands in for members that are gone. Those with no alarm wait for turnKey.
func (u *upkeep) mayRelieve(context.Context) bool {
	leader := u.server.Leader()
	var queue []types.ID
	leaderWaits := false
	for _, alarm := range u.server.Alarms() {
		switch owner := types.ID(alarm.MemberID); {
		case !isFull(alarm):
		case owner == leader || u.server.Cluster().Member(owner) == nil:
			leaderWaits = true
		default:
			queue = append(queue, owner)
		}
	}
	if slices.Sort(queue); leaderWaits {
		queue = append(queue, leader)
	}
	u.waitingSince = cmp.Or(u.waitingSince, time.Now())
	ahead := slices.Index(queue, u.server.MemberID())
	if ahead < 0 || time.Since(u.waitingSince) < time.Duration(ahead)*alarmPatience {
		return false
	}
	u.waitingSince = time.Time{}
	return true
}
