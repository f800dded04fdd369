package e2e

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"appliance/tests/innet"
	"appliance/tests/testhost"
)

// The steps share a lab of a server and an agent, with a pod on each and a machine beside them.
func TestThePodNetworkIsClosed(t *testing.T) {
	machine := testhost.New(t)
	machine.Run(machine.LabUp("", "--offline", "--agents=1")...)
	h, l := machine.Node("server-1"), batteryLab{machine.Neighbour(neighbourAddress)}
	h.Kubectl("label", "namespace", "default", enforceLabel+"=privileged")
	apply(t, h, webPod("near", "server-1")+strings.Replace(webPod("far", "agent-1"), "containerPort: 80", "containerPort: 80, hostPort: 8080", 1))
	contains(t, h.Until(inPod("near", wget(networkOf(t, h, "far").address)...)...), "far")
	for _, s := range []step{
		{"only nodes send VXLAN", l.onlyNodesSendVXLAN},
		{"no stranger passes for a pod", l.noStrangerPassesForAPod},
		{"the metadata service", metadataRulesAreInTheKernel},
		{"hostPorts outlast a flush", hostPortsOutlastAFlush},
		{"the node's loopback", loopbackIsClosedToPods},
	} {
		t.Run(s.name, func(t *testing.T) { s.run(t, h.In(t)) })
	}
}

func (p podNetwork) run(script string) {
	p.node.Run("nsenter", "--net", "--target", p.pid, "sh", "-ec", script)
}

func (p podNetwork) dial(network, address string) (conn net.Conn, err error) {
	err = innet.Do(p.node.Path("/proc/"+p.pid+"/ns/net"), func() (err error) {
		conn, err = net.Dial(network, address)
		return err
	})
	return conn, err
}

// sender gives what sends one packet on a connection that has just been dialled.
func sender(t *testing.T) func(net.Conn, error) func([]byte) {
	return func(conn net.Conn, err error) func([]byte) {
		testhost.Must(t, err)
		t.Cleanup(func() { testhost.Must(t, conn.Close()) })
		return func(packet []byte) {
			_, err := conn.Write(packet)
			testhost.Must(t, err)
		}
	}
}

// wantOnlyTheLast reads up to the packet that says "honest", which was sent after the others.
func wantOnlyTheLast(t *testing.T, sink net.PacketConn) {
	t.Helper()
	testhost.Must(t, sink.SetDeadline(time.Now().Add(testhost.Patience())))
	for buffer := make([]byte, 100); ; {
		size, _, err := sink.ReadFrom(buffer)
		testhost.Must(t, err)
		if string(buffer[:size]) == "honest" {
			return
		}
		t.Errorf("the packet %q has arrived", buffer[:size])
	}
}

// inVXLAN is a UDP packet for port 9000, as flannel would wrap it.
func inVXLAN(mac net.HardwareAddr, from, to netip.Addr, text string) []byte {
	ip := slices.Concat([]byte{0x45, 0, 0, byte(28 + len(text)), 0, 0, 0, 0, 64, 17, 0, 0}, from.AsSlice(), to.AsSlice())
	sum := 0
	for pair := range slices.Chunk(ip, 2) {
		sum += int(binary.BigEndian.Uint16(pair))
	}
	binary.BigEndian.PutUint16(ip[10:], ^uint16(sum%0xffff))
	udp := []byte{0x23, 0x28, 0x23, 0x28, 0, byte(8 + len(text)), 0, 0}
	return slices.Concat([]byte{8, 0, 0, 0, 0, 0, 1, 0}, mac, []byte{2, 0, 0, 0, 0, 1, 8, 0}, ip, udp, []byte(text))
}

func (l batteryLab) onlyNodesSendVXLAN(t *testing.T, h *testhost.Host) {
	const port = agentAddress + ":8472"
	agent, near, far, with := h.Node("agent-1"), networkOf(t, h, "near"), networkOf(t, h, "far"), sender(t)
	agent.Run("ip", "address", "add", "10.45.0.201/24", "dev", "eth0")
	defer agent.Run("ip", "address", "delete", "10.45.0.201/24", "dev", "eth0")
	mac, err := net.ParseMAC(strings.Fields(agent.Run("ip", "-brief", "link", "show", "flannel.1"))[2])
	testhost.Must(t, err)
	sink := agent.OccupyUDP(":9000")
	packet := func(text string) []byte {
		return inVXLAN(mac, netip.MustParseAddr(near.address), netip.MustParseAddr(agentAddress), text)
	}
	with(l.neighbour.Dial(t.Context(), "udp", port))(packet("from a stranger"))
	with(near.dial("udp", port))(packet("from another node's pod"))
	with(near.dial("udp", "10.45.0.201:8472"))(packet("from that pod, at another address"))
	with(far.dial("udp", port))(packet("from its own pod"))
	with(h.Dial(t.Context(), "udp", port))(packet("honest"))
	wantOnlyTheLast(t, sink)
}

func (l batteryLab) noStrangerPassesForAPod(t *testing.T, h *testhost.Host) {
	const port = agentAddress + ":9001"
	agent, forged, with := h.Node("agent-1"), networkOf(t, h, "near").address, sender(t)
	agent.Run("sh", "-ec", "cd /proc/sys/net/ipv4/conf; echo 0 >all/rp_filter; echo 0 >eth0/rp_filter")
	sink := agent.OccupyUDP(":9001")
	l.neighbour.In(t).Run("ip", "address", "add", forged+"/32", "dev", "lo")
	with(l.neighbour.DialWith(t.Context(), &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(forged)}}, "udp", port))([]byte("forged"))
	with(l.neighbour.Dial(t.Context(), "udp", port))([]byte("honest"))
	wantOnlyTheLast(t, sink)
}

// Nothing is ever sent to the service's address: on a cloud's machine it could be the real one.
func metadataRulesAreInTheKernel(t *testing.T, h *testhost.Host) {
	const match = "ip saddr 10.42.0.0/16 ip daddr { 100.100.100.200, 169.254.0.23, 169.254.42.42, 169.254.169.254 } tcp dport { 80, 443 } "
	contains(t, strings.Join(strings.Fields(h.Run("nft", "list", "table", "ip", "appliance")), " "),
		"hook forward priority filter; policy accept; "+match+"jump metadata-clients "+match+"reject with tcp reset }",
		"chain metadata-clients { ip saddr @metadata-clients accept }")
	awaitClients := func(namespaces ...string) {
		t.Helper()
		testhost.Eventually(t, fmt.Sprint("the exceptions to be the server's pods of ", namespaces), func() error {
			var want []string
			for _, namespace := range namespaces {
				want = append(want, strings.Fields(h.Kubectl("get", "pods", "-n", namespace, "--field-selector=spec.nodeName=server-1", "-o", "jsonpath={..podIP}"))...)
			}
			got := regexp.MustCompile(`10\.42\.\d+\.\d+`).FindAllString(h.Try("nft", "list", "set", "ip", "appliance", "metadata-clients").Stdout, -1)
			slices.Sort(got)
			if slices.Sort(want); len(want) == 0 || !slices.Equal(got, want) {
				return fmt.Errorf("got %v, want %v", got, want)
			}
			return nil
		})
	}
	deploy(t, h, strings.Replace(webPod("trusted", "server-1"), "metadata: {", "metadata: {namespace: kube-system, ", 1))
	awaitPodsIn(t, h, "kube-system", "app=trusted", 1, isReady)
	awaitClients("kube-system")
	h.Kubectl("label", "namespace", "default", "appliance.local/allow-cloud-metadata=true")
	awaitClients("kube-system", "default")
	h.Run("nft", "delete", "table", "ip", "appliance")
	awaitClients("kube-system", "default")
	h.Kubectl("label", "--overwrite", "namespace", "default", "appliance.local/allow-cloud-metadata=false")
	awaitClients("kube-system")
}

func hostPortsOutlastAFlush(t *testing.T, h *testhost.Host) {
	agent := h.Node("agent-1")
	contains(t, awaitPage(t, h, "http://"+agentAddress+":8080"), "far")
	agent.Run("nft", "flush", "ruleset")
	contains(t, awaitPage(t, h, "http://"+agentAddress+":8080"), "far")
	agent.Until("nft", "list", "table", "ip", "appliance-vxlan")
}

func loopbackIsClosedToPods(t *testing.T, h *testhost.Host) {
	agent, far := h.Node("agent-1"), networkOf(t, h, "far")
	agent.Occupy(":9002")
	// The pod gives up its own loopback, so that those packets go to its node. With NET_RAW it could write them by hand.
	far.run("echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet; ip address delete 127.0.0.1/8 dev lo")
	testhost.Must(t, checkPaths([]reach{{far, agentAddress + ":9002", true}, {far, "127.0.0.1:9002", false}}))
	contains(t, awaitPage(t, agent, "http://127.0.0.1:8080"), "far")
}
