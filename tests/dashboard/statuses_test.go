package dashboard

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"appliance/tests/testhost"
)

// writeStatuses tells the API of each pod what a kubelet would, until the test ends.
func writeStatuses(t testing.TB, h *testhost.Host) {
	client, written := h.Admin(), 0
	// A write that fails is one whose pod has changed, and so comes again.
	tend := func(object any) {
		pod := object.(*corev1.Pod).DeepCopy()
		pods := client.CoreV1().Pods(pod.Namespace)
		if pod.DeletionTimestamp != nil {
			_ = pods.Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
		} else if pod.Status.Phase == corev1.PodPending {
			written++
			setRunning(pod, fmt.Sprintf("10.42.%d.%d", written/250, written%250+2))
			if pod.Labels["app"] == "checkout" {
				setCrashing(t.Context(), client, pod)
			}
			_, _ = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", "", fields.OneTermNotEqualSelector("spec.nodeName", "")),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: tend, UpdateFunc: func(_, object any) { tend(object) }},
	})
	go informer.RunWithContext(t.Context())
}

func setRunning(pod *corev1.Pod, address string) {
	now := metav1.Now()
	pod.Status.Phase, pod.Status.PodIP, pod.Status.HostIP, pod.Status.StartTime, pod.Status.Conditions = corev1.PodRunning, address, hostAddress, &now, nil
	for _, met := range []corev1.PodConditionType{corev1.PodReady, corev1.ContainersReady, corev1.PodInitialized, corev1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: met, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: true, Started: new(true), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
}

func setCrashing(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) {
	pod.Status.Conditions[0].Status, pod.Status.Conditions[1].Status = corev1.ConditionFalse, corev1.ConditionFalse
	c := &pod.Status.ContainerStatuses[0]
	c.Ready, c.Started, c.RestartCount = false, new(false), 4
	c.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	c.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 3, Reason: "Error", FinishedAt: metav1.Now()}
	_ = warn(ctx, client, pod, "BackOff", "Back-off restarting failed container "+c.Name) // the test waits for it
}

func warn(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, reason, message string) error {
	_, err := client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, Count: 4, LastTimestamp: metav1.Now(),
	}, metav1.CreateOptions{})
	return err
}
