package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"appliance/pkg/network/pods"
)

func newPod(namespace, name, app string, ports ...corev1.ContainerPort) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: ports}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: hosts[name].four}, {IP: hosts[name].six}}},
	}
}

func newNamespace(name, team string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
}

// newPolicy is in the namespace shop.
func newPolicy(t *testing.T, spec string) *networkingv1.NetworkPolicy {
	t.Helper()
	p := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "policy"}}
	must(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.Spec))
	return p
}

// plug writes what the CNI library does of a pod's link.
func plug(t *testing.T, namespace, name string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(pods.ResultsDir, pods.Name+"-"+name+"-eth0"), fmt.Appendf(nil,
		`{"netns": "/run/netns/%[2]s", "cniArgs": [["K8S_POD_NAMESPACE", %[1]q], ["K8S_POD_NAME", %[2]q]], "result": {"ips": [{"address": "%[3]s/24"}, {"address": "%[4]s/64"}]}}`,
		namespace, name, hosts[name].four, hosts[name].six), 0o600))
}

// newWorld has web and db in the namespace shop, and guest and far in other.
func newWorld(t *testing.T) world {
	port := func(name string, number int32, protocol corev1.Protocol) corev1.ContainerPort {
		return corev1.ContainerPort{Name: name, ContainerPort: number, Protocol: protocol}
	}
	w := world{namespaces: []*corev1.Namespace{newNamespace("shop", "sales"), newNamespace("other", "ops")}, pods: []*corev1.Pod{
		newPod("shop", "web", "web", port("http", 80, "TCP"), port("dns", 82, "UDP")),
		newPod("shop", "db", "db", port("http", 81, "TCP")),
		newPod("other", "guest", "web"),
		newPod("other", "far", "db", port("http", 82, "TCP")),
		// These two name addresses that are not theirs to keep.
		newPod("shop", "office", "web"),
		newPod("shop", "stranger", "web"),
	}}
	w.pods[4].Spec.HostNetwork, w.pods[5].Status.Phase = true, corev1.PodSucceeded
	for _, pod := range w.pods[:3] {
		plug(t, pod.Namespace, pod.Name)
	}
	for _, pod := range w.pods {
		trimPod(pod)
	}
	w.links = pods.Links()
	return w
}

// enforcing gives what puts policies into the kernel.
func enforcing(t *testing.T, w world) func(specs ...string) {
	var tables []table
	for _, subnet := range subnets {
		one, err := newTable(subnet)
		must(t, err)
		tables = append(tables, one)
	}
	return func(specs ...string) {
		t.Helper()
		w.policies = nil
		for _, spec := range specs {
			w.policies = append(w.policies, newPolicy(t, spec))
		}
		for _, one := range tables {
			must(t, one.Hold(t.Context(), compile(w, one.subnet)))
		}
	}
}
