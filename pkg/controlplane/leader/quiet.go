package leader

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// readEvery saves a lone server half of its idle requests. A slow check is safe, as only a person could take the lease.
const readEvery = 10 * time.Second

// quietLock replaces renewals with reads while no other server exists, as a renewal every two seconds would be most of
// an idle cluster's writes. This is safe because a joining server is known before it can campaign, and must then see
// the lease stay unchanged for the whole lease duration.
type quietLock struct {
	*resourcelock.LeaseLock
	isAlone func() bool
	// taken is set by the write that begins a term.
	taken bool
	// confirmed is when a read last found the lease to be this server's.
	confirmed time.Time
}

func (l *quietLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.LeaseLock.Create(ctx, record)
	l.taken = err == nil
	return err
}

func (l *quietLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if l.taken && l.isAlone() {
		if time.Since(l.confirmed) < readEvery {
			return nil
		}
		// The lock's own Get would store the new resource version, and the write below could then replace another
		// holder.
		lease, err := l.Client.Leases(l.LeaseMeta.Namespace).Get(ctx, l.LeaseMeta.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec).HolderIdentity == record.HolderIdentity {
			l.confirmed = time.Now()
			return nil
		}
	}
	err := l.LeaseLock.Update(ctx, record)
	l.taken = err == nil
	return err
}
