package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"appliance/tests/testhost"
)

// answerAs gives a name to whoever asks, by HTTP and by UDP.
func answerAs(name string, listener net.Listener, conn net.PacketConn) {
	go func() {
		_ = http.Serve(unclosed{listener}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
	}()
	go func() {
		for {
			_, from, err := conn.ReadFrom(make([]byte, 1))
			if err != nil {
				return
			}
			_, _ = conn.WriteTo([]byte(name), from)
		}
	}()
}

// unclosed is a listener that its host will close.
type unclosed struct{ net.Listener }

func (unclosed) Close() error { return nil }

func askByUDP(ctx context.Context, from *testhost.Host, address string) (string, error) {
	conn, err := from.Dial(ctx, "udp", address)
	if err != nil {
		return "", err
	}
	reply := make([]byte, 100)
	_, unsent := conn.Write([]byte{0})
	unset := conn.SetDeadline(time.Now().Add(5 * time.Second))
	size, unanswered := conn.Read(reply)
	return string(reply[:size]), errors.Join(unsent, unset, unanswered, conn.Close())
}

func (l batteryLab) portsStayWithTheirOwners(t *testing.T, h *testhost.Host) {
	agent := h.Node("agent-1")
	// The Services lead to the neighbour, so that one backend answers both protocols.
	backend, udpBackend := l.neighbour.In(t).Occupy(neighbourAddress+":9100"), l.neighbour.In(t).OccupyUDP(neighbourAddress+":9100")
	answerAs("service", backend, udpBackend)
	balanced := func(name string, port int, protocol string) string {
		return service(name, fmt.Sprintf("type: LoadBalancer, ports: [{name: main, port: %d, protocol: %s}]", port, protocol)) + fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}},
 addressType: IPv4, ports: [{name: main, port: 9100, protocol: %[2]s}], endpoints: [{addresses: [%[3]s]}]}
`, name, protocol, neighbourAddress)
	}
	hostPort := func(name string, port int) string {
		return "---" + strings.Replace(pod(name, testhost.Image, "hostname >/tmp/index.html; exec httpd -f -h /tmp",
			fmt.Sprintf("ports: [{containerPort: 80, hostPort: %d}], readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 2}", port)),
			"metadata: {", "metadata: {namespace: kube-system, ", 1) + "  nodeName: agent-1\n"
	}
	// gives checks who answers, for the neighbour and for each node.
	gives := func(network, address, want string) (err error) {
		for _, from := range []*testhost.Host{l.neighbour, agent, h} {
			got, failed := "", error(nil)
			if network == "udp" {
				got, failed = askByUDP(t.Context(), from, address)
			} else {
				got, failed = get(from, nil, "http://"+address)
			}
			if strings.TrimSpace(got) != want {
				err = errors.Join(err, failed, fmt.Errorf("%s %s gives %q, not %q", network, address, got, want))
			}
		}
		return err
	}
	both := serverAddress + " " + agentAddress

	// The Services come first on 8111 and 8112, and second on 8101 and 8102. On 8103, the program is not in the way.
	deploy(t, h, balanced("first-tcp", 8111, "TCP")+balanced("first-udp", 8111, "UDP")+balanced("first-of-pod", 8112, "TCP"))
	for _, name := range []string{"first-tcp", "first-udp", "first-of-pod"} {
		awaitAddresses(t, h, "service/"+name, both)
	}
	testhost.Eventually(t, "the Service to answer", func() error { return gives("tcp", agentAddress+":8112", "service") })
	deploy(t, h, hostPort("early", 8102)+hostPort("late", 8112))
	awaitPodsIn(t, h, "kube-system", "app in (early, late)", 2, isReady)
	for _, address := range []string{":8111", "127.0.0.1:8103"} {
		answerAs("program", agent.Occupy(address), agent.OccupyUDP(address))
	}
	owners := func() error {
		return errors.Join(
			gives("tcp", agentAddress+":8102", "early"), gives("tcp", serverAddress+":8102", "service"), gives("tcp", agentAddress+":8103", "service"),
			gives("tcp", agentAddress+":8111", "service"), gives("udp", agentAddress+":8111", "service"), gives("tcp", agentAddress+":8112", "service"))
	}

	// The program on 8101 ends with this part.
	if !t.Run("while the program runs", func(t *testing.T) {
		h, agent := h.In(t), agent.In(t)
		answerAs("program", agent.Occupy(":8101"), agent.OccupyUDP(agentAddress+":8101"))
		apply(t, h, balanced("second-tcp", 8101, "TCP")+balanced("second-udp", 8101, "UDP"))
		deploy(t, h, balanced("second-to-pod", 8102, "TCP")+balanced("beside", 8103, "TCP"))
		all := func() error {
			return errors.Join(owners(), gives("tcp", agentAddress+":8101", "program"), gives("udp", agentAddress+":8101", "program"), gives("udp", serverAddress+":8101", "service"))
		}
		testhost.Eventually(t, "each owner to answer", all)
		for _, name := range []string{"second-tcp", "second-udp", "second-to-pod"} {
			awaitAddresses(t, h, "service/"+name, serverAddress)
		}
		awaitEvent(t, h, "second-tcp", "port 8101/TCP of the node agent-1 is taken by a program")
		awaitEvent(t, h, "second-udp", "port 8101/UDP of the node agent-1 is taken by a program")
		awaitEvent(t, h, "second-to-pod", "taken by the hostPort of the pod kube-system/early")
		awaitEvent(t, h, "late", "taken by the Service default/first-of-pod")
		awaitEvent(t, h, "agent-1", "port 8111/TCP of the node agent-1 is taken by the Service default/first-tcp")
		awaitEvent(t, h, "agent-1", "port 8111/UDP of the node agent-1 is taken by the Service default/first-udp")

		agent.Signal("KILL")
		agent.AwaitReady()
		testhost.Must(t, all())
		awaitAddresses(t, h, "service/first-tcp", both)

		// A Service that has an address takes no port by a change, either.
		h.Kubectl("delete", "service/second-tcp")
		h.Kubectl("patch", "service/beside", "--type=json", "-p", `[{"op": "replace", "path": "/spec/ports/0/port", "value": 8101}]`)
		awaitEvent(t, h, "beside", "port 8101/TCP of the node agent-1 is taken by a program")
		testhost.Must(t, errors.Join(gives("udp", agentAddress+":8101", "program"), visitor{from: l.neighbour, node: agentAddress}.check("http://any:8101", "200 program")))
	}) {
		return
	}
	awaitAddresses(t, h, "service/second-udp", both)
	h.Kubectl("delete", "service/second-udp", "service/first-tcp", "service/first-of-pod")
	testhost.Eventually(t, "the others to get the ports", func() error {
		return errors.Join(gives("tcp", agentAddress+":8111", "program"), gives("tcp", agentAddress+":8112", "late"))
	})
}

func (l batteryLab) ingressLeavesAProgramItsPort(t *testing.T, h *testhost.Host) {
	agent := h.Node("agent-1")
	answerAs("program", agent.Occupy(":80"), agent.OccupyUDP(":80"))
	deploy(t, h, ingressTo("beside", "none", 80))
	awaitEvent(t, h, "appliance-ingress", "port 80/TCP of the node agent-1 is taken by a program")
	awaitAddresses(t, h, "ingress/beside", serverAddress)
	visitor{from: l.neighbour, node: serverAddress}.await(t, "http://other.example.com/", " 404 ")
	testhost.Must(t, visitor{from: l.neighbour, node: agentAddress}.check("http://other.example.com/", "200 program"))
}
