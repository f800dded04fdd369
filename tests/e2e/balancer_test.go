package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"appliance/tests/testhost"
)

// connects has a deadline, as a dropped packet gets no answer.
func connects(t *testing.T, from *testhost.Host, address string) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	conn, err := from.Dial(ctx, "tcp", address)
	return err == nil && conn.Close() == nil
}

func awaitClosed(t *testing.T, from *testhost.Host, address string) {
	t.Helper()
	testhost.Eventually(t, address+" to be closed", func() error {
		if connects(t, from, address) {
			return errors.New("it is open")
		}
		return nil
	})
}

func awaitAddresses(t *testing.T, h *testhost.Host, object, want string) {
	t.Helper()
	awaitField(t, h, "--namespace=default "+object, ".status.loadBalancer.ingress[*].ip", want)
}

func (l batteryLab) loadBalancers(t *testing.T, h *testhost.Host) {
	balanced := func(name string, port int, more string) string {
		return service(name, fmt.Sprintf("type: LoadBalancer, selector: {app: balanced}, ports: [{port: %d, targetPort: 80}], %s", port, more))
	}
	deploy(t, h, webPod("balanced", "agent-1")+balanced("wide", 8001, "")+balanced("local", 8002, "externalTrafficPolicy: Local")+
		balanced("guarded", 8003, "loadBalancerSourceRanges: ["+neighbourAddress+"/32]")+balanced("foreign", 8004, "loadBalancerClass: example.com/other")+`---
{apiVersion: v1, kind: Service, metadata: {name: names, namespace: kube-system}, spec: {type: LoadBalancer, selector: {k8s-app: kube-dns}, ports: [{port: 8001, targetPort: dns, protocol: UDP}]}}
`)
	awaitAddresses(t, h, "service/wide", serverAddress+" "+agentAddress)
	awaitAddresses(t, h, "service/local", agentAddress)
	for _, node := range []string{serverAddress, agentAddress} {
		contains(t, awaitPage(t, l.neighbour, "http://"+node+":8001"), "balanced")
		contains(t, awaitPage(t, l.neighbour, "http://"+node+":8003"), "balanced")
		resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return l.neighbour.Dial(ctx, "udp", node+":8001")
		}}
		testhost.Eventually(t, "an answer by UDP from "+node, func() error {
			_, err := resolver.LookupNetIP(t.Context(), "ip4", "kubernetes.default.svc.cluster.local.")
			return err
		})
	}
	contains(t, awaitPage(t, l.neighbour, "http://"+agentAddress+":8002/cgi-bin/client"), "from "+neighbourAddress)
	if connects(t, l.neighbour, serverAddress+":8002") || connects(t, l.neighbour, agentAddress+":8004") {
		t.Error("a node answers for a Service that it doesn't serve")
	}
	h.Kubectl("patch", "service", "guarded", "-p", `{"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}}`)
	awaitClosed(t, l.neighbour, serverAddress+":8003")
	awaitClosed(t, l.neighbour, agentAddress+":8003")

	deploy(t, h, service("rival", "type: LoadBalancer, ports: [{port: 8001}]")+balanced("api", 6443, "")+balanced("kubelet", 10250, ""))
	awaitEvent(t, h, "rival", "taken by the Service default/wide")
	awaitEvent(t, h, "api", "needed for the API")
	awaitEvent(t, h, "kubelet", "needed for the kubelet")
	for _, name := range []string{"rival", "api", "kubelet"} {
		awaitAddresses(t, h, "service/"+name, "")
	}
	contains(t, awaitPage(t, l.neighbour, "http://"+serverAddress+":8001"), "balanced")
	h.Kubectl("delete", "service", "wide")
	awaitAddresses(t, h, "service/rival", serverAddress+" "+agentAddress)
}
