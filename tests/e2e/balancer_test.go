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

func (l batteryLab) sourceRanges(t *testing.T, h *testhost.Host) {
	const (
		outside = "192.0.2.0/24"
		// The second address of the agent, which its Node doesn't list.
		unlisted = "10.45.0.22"
		key      = "service.beta.kubernetes.io/load-balancer-source-ranges"
	)
	agent := h.Node("agent-1")
	agent.Run("ip", "address", "add", unlisted+"/24", "dev", "eth0")
	t.Cleanup(func() { agent.Run("ip", "address", "delete", unlisted+"/24", "dev", "eth0") })
	ranged := func(name string, port int, more string) string {
		return service(name, fmt.Sprintf("type: LoadBalancer, selector: {app: ranged}, ports: [{port: 80%02d, nodePort: 300%02[1]d, targetPort: 80}], %s", port, more))
	}
	admitted := "loadBalancerSourceRanges: [" + outside + ", " + neighbourAddress + "/32]"
	deploy(t, h, webPod("ranged", "agent-1")+ranged("cluster", 11, admitted+", externalIPs: ["+unlisted+"]")+ranged("local", 12, admitted+", externalTrafficPolicy: Local")+
		ranged("annotated", 13, "")+ranged("other-family", 14, admitted)+
		ranged("foreign", 15, "loadBalancerClass: example.com/other, loadBalancerSourceRanges: ["+outside+"]"))
	ways := []string{
		serverAddress + ":30011", agentAddress + ":30011", unlisted + ":30011", unlisted + ":8011", agentAddress + ":30012", unlisted + ":30012",
		serverAddress + ":8013", serverAddress + ":30013", agentAddress + ":8013", agentAddress + ":30013", agentAddress + ":8014", agentAddress + ":30014",
	}
	for _, way := range ways {
		contains(t, awaitPage(t, l.neighbour, "http://"+way), "ranged")
	}
	open := func() (err error) {
		results := make(chan error)
		for _, way := range ways {
			go func() {
				if connects(t, l.neighbour, way) {
					results <- errors.New(way + " is open")
				} else {
					results <- nil
				}
			}()
		}
		for range ways {
			err = errors.Join(err, <-results)
		}
		return err
	}
	for name, only := range map[string]string{"cluster": outside, "local": outside, "other-family": "2001:db8::/32"} {
		h.Kubectl("patch", "service", name, "-p", `{"spec": {"loadBalancerSourceRanges": ["`+only+`"]}}`)
	}
	h.Kubectl("annotate", "service", "annotated", key+"= "+outside+" , 192.0.2.128/25")
	testhost.Eventually(t, "each way to be closed", open)
	// Another balancer may reach the NodePort from addresses of its own, and the cluster IP is for everyone inside.
	contains(t, awaitPage(t, l.neighbour, "http://"+agentAddress+":30015"), "ranged")
	contains(t, awaitPage(t, h, "http://"+field(h, "service cluster -n default", ".spec.clusterIP")+":8011"), "ranged")

	agent.Run("nft", "flush", "ruleset")
	contains(t, awaitPage(t, l.neighbour, "http://"+agentAddress+":30015"), "ranged")
	testhost.Must(t, open())

	h.Kubectl("annotate", "--overwrite", "service", "annotated", key+"="+neighbourAddress+"/32")
	contains(t, awaitPage(t, l.neighbour, "http://"+agentAddress+":30013"), "ranged")
	h.Kubectl("delete", "service", "cluster", "local", "annotated", "other-family")
	agent.Until("sh", "-c", "! nft list tables | grep appliance-balancer")
}

// sourceRangesCloseTheOtherFamily leaves its Service, so that a later reset has its rules to remove.
func sourceRangesCloseTheOtherFamily(t *testing.T, h *testhost.Host) {
	const four, six = serverAddress + ":30011", "[fd0a:45::11]:30011"
	agent := h.Node("agent-1")
	apply(t, h, service("ranged", "type: LoadBalancer, ipFamilyPolicy: RequireDualStack, selector: {app: web}, ports: [{port: 8011, nodePort: 30011, targetPort: 80}]"))
	for _, way := range []string{four, six, "[fd0a:45::11]:8011"} {
		contains(t, awaitPage(t, agent, "http://"+way), "web-")
	}
	h.Kubectl("patch", "service", "ranged", "-p", `{"spec": {"loadBalancerSourceRanges": ["`+agentAddress+`/32"]}}`)
	awaitClosed(t, agent, six)
	awaitClosed(t, agent, "[fd0a:45::11]:8011")
	contains(t, awaitPage(t, agent, "http://"+four), "web-")
}
