package runtime

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// RemoveLaterThan removes each sandbox that a wrong clock has dated after limit, or that has such a container, so that
// the kubelet creates it again. The kubelet would never probe those containers, and would take them for newer than any
// that it starts.
func RemoveLaterThan(ctx context.Context, limit time.Time, log *logrus.Entry) error {
	return withSandboxes(ctx, nil, func(ctx context.Context, client criClient, sandboxes []*cri.PodSandbox) error {
		all, err := client.ListContainers(ctx, &cri.ListContainersRequest{})
		if err != nil {
			return err
		}
		var removing sync.WaitGroup
		for _, sandbox := range sandboxes {
			containers := slices.DeleteFunc(slices.Clone(all.GetContainers()), func(c *cri.Container) bool { return c.GetPodSandboxId() != sandbox.GetId() })
			if sandbox.GetCreatedAt() <= limit.UnixNano() && !slices.ContainsFunc(containers, func(c *cri.Container) bool { return c.GetCreatedAt() > limit.UnixNano() }) {
				continue
			}
			removing.Go(func() {
				if err := remove(ctx, client, sandbox.GetId(), containers); err != nil {
					log.WithError(err).Warnf("can't remove the containers of %s, which are dated in the future", podOf(sandbox))
				} else {
					log.Infof("removed the containers of %s, which were dated in the future", podOf(sandbox))
				}
			})
		}
		removing.Wait()
		return nil
	})
}

func remove(ctx context.Context, client criClient, sandbox string, containers []*cri.Container) error {
	stopContainers(ctx, client, containers)
	_, err := client.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: sandbox})
	return err
}
