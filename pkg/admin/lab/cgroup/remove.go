package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"appliance/pkg/admin/teardown"
	"appliance/pkg/base/datadir"
)

// A dying node writes its files back before its mounts go.
const removeTimeout = 2 * time.Minute

// Remove kills all that is in the group, and removes it. It may be gone already.
func (g Group) Remove(ctx context.Context) error {
	for _, h := range g {
		if !strings.HasPrefix(filepath.Base(h.Dir), prefix) {
			return fmt.Errorf("%s is not a lab's cgroup", h.Dir)
		}
	}
	var err error
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, removeTimeout, true, func(context.Context) (bool, error) {
		err = nil
		for _, h := range g {
			err = errors.Join(err, removeTree(h.Dir))
		}
		return err == nil, nil
	}) // err says more than the timeout would
	return err
}

func removeTree(top string) error {
	dirs := teardown.DirsBottomUp(top)
	for _, dir := range slices.Backward(dirs) {
		for _, pid := range members(dir) {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have gone
		}
		// In v1 a frozen process can't die. Most hierarchies have no such file.
		_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0)
	}
	for _, dir := range dirs {
		if err := datadir.IgnoreMissing(unix.Rmdir(dir)); err != nil {
			return fmt.Errorf("removing the cgroup %s: %w", dir, err)
		}
	}
	return nil
}
