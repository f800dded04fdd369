package leader

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// readEvery spares a lone server half of its idle requests. Only a person can take its lease.
const readEvery = 10 * time.Second

// quietLock renews by reading while no other server exists: a renewal every two seconds
// would be most of what an idle cluster writes. A server that joins is known before it
// can stand, and then has to watch the lease stay the same for its whole duration.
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
	if l.taken && l.isAlone != nil && l.isAlone() {
		if time.Since(l.confirmed) < readEvery {
			return nil
		}
		// The lock's own Get would let the write below replace a holder that it has just found.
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
