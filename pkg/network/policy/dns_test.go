package policy

import (
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEitherPortOfDNSAllowsTheServicesTarget(t *testing.T) {
	onNode(t, func() {
		w := newWorld(t)
		// guest is a DNS pod here, far one elsewhere, and db one in looks only.
		for name, as := range map[string]struct {
			index     int
			namespace string
			port      int32
		}{"db": {1, "shop", 53}, "guest": {2, "kube-system", 53}, "far": {3, "kube-system", 10053}} {
			pod := w.pods[as.index]
			pod.Namespace, pod.Labels = as.namespace, map[string]string{"k8s-app": "kube-dns"}
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "dns", ContainerPort: as.port, Protocol: "UDP"}, {Name: "dns-tcp", ContainerPort: as.port, Protocol: "TCP"}}
			for _, address := range []string{hosts[name].four, hosts[name].six} {
				for _, port := range []string{"53", "10053"} {
					must(t, inside(name, func() error { return answer(t, net.JoinHostPort(address, port)) }))
				}
			}
		}
		for i := range w.links {
			if w.links[i].Pod == "guest" {
				w.links[i].Namespace = "kube-system"
			}
		}
		w.namespaces = append(w.namespaces, newNamespace("kube-system", "ops"))
		enforce := enforcing(t, w)
		for spec, want := range map[string]string{
			"egress: [{ports: [{port: 53, protocol: UDP}]}]":           "web>far:10053/udp !web>far:10053 web>guest:53/udp !web>guest:10053/udp !web>far:80/udp",
			"egress: [{ports: [{port: 10053}]}]":                       "web>guest:53 !web>guest:53/udp web>far:10053 !web>db:53",
			"egress: [{to: [{" + ops + "}], ports: [{port: 53}]}]":     "web>far:10053 web>guest:53 !web>db:53",
			"egress: [{to: [{podSelector: {}}], ports: [{port: 53}]}]": "!web>far:10053 web>db:53",
			"egress: [{ports: [{port: 54, endPort: 10052}]}]":          "!web>far:10053 !web>guest:53",
		} {
			enforce(out + spec)
			if err := flows(want); err != nil {
				t.Errorf("%s: %v", spec, err)
			}
		}

		own := newPolicy(t, in+"ingress: [{ports: [{port: 10053, protocol: UDP}]}]")
		own.Namespace = "kube-system"
		w.policies = append(w.policies, own)
		for _, subnet := range subnets {
			one, err := newTable(subnet)
			must(t, err)
			must(t, one.Hold(t.Context(), compile(w, subnet)))
		}
		must(t, flows("web>guest:53/udp !web>guest:53 !web>guest:80/udp"))
	})
}
