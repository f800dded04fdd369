package runtime

import (
	"context"
	"encoding/json"
	"slices"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// RemoveStaleDNSPod removes one sandbox of the cluster's DNS that was started with name servers other than servers, so
// that the kubelet creates it again. It skips the pods in except, and returns the pod's name, or "" if none is stale.
func RemoveStaleDNSPod(ctx context.Context, servers, except []string) (pod string, err error) {
	running := &cri.PodSandboxFilter{
		State:         &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_READY},
		LabelSelector: map[string]string{"io.kubernetes.pod.namespace": "kube-system", "k8s-app": "kube-dns"},
	}
	err = withSandboxes(ctx, running, func(ctx context.Context, client criClient, sandboxes []*cri.PodSandbox) error {
		for _, sandbox := range sandboxes {
			if slices.Contains(except, sandbox.GetMetadata().GetName()) {
				continue
			}
			status, err := client.PodSandboxStatus(ctx, &cri.PodSandboxStatusRequest{PodSandboxId: sandbox.GetId(), Verbose: true})
			if err != nil {
				return err
			}
			var info struct{ Config *cri.PodSandboxConfig }
			if err := json.Unmarshal([]byte(status.GetInfo()["info"]), &info); err != nil {
				return err
			}
			if slices.Equal(info.Config.GetDnsConfig().GetServers(), servers) {
				continue
			}
			containers, err := client.ListContainers(ctx, &cri.ListContainersRequest{Filter: &cri.ContainerFilter{PodSandboxId: sandbox.GetId()}})
			if err != nil {
				return err
			}
			pod = sandbox.GetMetadata().GetName()
			return remove(ctx, client, sandbox.GetId(), containers.GetContainers())
		}
		return nil
	})
	return pod, err
}
