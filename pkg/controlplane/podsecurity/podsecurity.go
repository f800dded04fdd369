// Package podsecurity makes Pod Security's baseline the level of each namespace
// that names none, but for kube-system. Upstream's plugin does the judging.
package podsecurity

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/pod-security-admission/api"
)

// enforcedAnnotation is on kube-system once the baseline is the default. It is in the
// cluster, so that all servers agree, and a snapshot from before it is migrated anew.
const enforcedAnnotation = "appliance.local/pod-security-default"

// takesDefault is true of a namespace whose level nobody has chosen.
func takesDefault(namespace *corev1.Namespace) bool {
	_, isLabelled := namespace.Labels[api.EnforceLevelLabel]
	return !isLabelled && namespace.Name != metav1.NamespaceSystem
}

// isMirror is true of what stands for a static pod, which runs whatever the API says of it.
func isMirror(pod metav1.Object) bool {
	_, found := pod.GetAnnotations()[corev1.MirrorPodAnnotationKey]
	return found
}

func remedy(namespace string) string {
	return fmt.Sprintf("to allow it, run `kubectl label --overwrite namespace %s %s=%s`", namespace, api.EnforceLevelLabel, api.LevelPrivileged)
}
