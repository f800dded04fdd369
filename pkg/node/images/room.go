package images

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// reservePercent is where the kubelet starts to evict pods. At none, etcd ends.
const reservePercent = 5

// whileRoom cancels an import that is about to fill the disk under dir. What an
// archive unpacks to can't be known beforehand.
func whileRoom(ctx context.Context, dir string, work func(context.Context) error) error {
	if err := checkRoom(dir); err != nil {
		return err
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for watched.Err() == nil {
			if err := checkRoom(dir); err != nil {
				cancel(err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}()
	err := work(watched)
	if err != nil && watched.Err() != nil {
		return context.Cause(watched)
	}
	return err
}

func checkRoom(dir string) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return err
	}
	if disk.Bavail*100 < disk.Blocks*reservePercent {
		return fmt.Errorf("it would leave less than %d%% of the disk under %s free; make room there", reservePercent, dir)
	}
	return nil
}
