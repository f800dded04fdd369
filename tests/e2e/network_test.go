package e2e

import (
	"net/netip"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

// newPair is a lab of a server and an agent, with a pod of web on each.
func newPair(t *testing.T, config string) *testhost.Host {
	machine := testhost.New(t)
	machine.Run(machine.LabUp(config, "--offline", "--agents=1")...)
	h := machine.Node("server-1")
	apart := strings.Replace(onePerAgent(t, webManifest), "      affinity:\n", "      tolerations: [{key: "+controlPlaneRole+", operator: Exists}]\n      affinity:\n", 1)
	apply(t, h, strings.Replace(apart, "type: NodePort", "type: NodePort\n  ipFamilyPolicy: PreferDualStack", 1))
	return h
}

// awaitPairTraffic waits for each pod to reach the other, their Service and the API, and each node that Service, in every family.
func awaitPairTraffic(t *testing.T, h *testhost.Host, families int) {
	t.Helper()
	url := func(address string) string {
		return "http://" + netip.AddrPortFrom(netip.MustParseAddr(address), 80).String()
	}
	web, services := awaitPods(t, h, "web", 2, isReady), strings.Fields(field(h, "service web -n default", ".spec.clusterIPs[*]"))
	for i, from := range web {
		to := web[1-i]
		if len(to.Status.PodIPs) != families || len(services) != families {
			t.Fatalf("%s has %v, and the Service %v", to.Name, to.Status.PodIPs, services)
		}
		for family, service := range services {
			contains(t, h.Until(inPod(from.Name, wget(url(to.Status.PodIPs[family].IP))...)...), to.Name)
			contains(t, h.Until(inPod(from.Name, wget(url(service))...)...), "web-")
			contains(t, awaitPage(t, h.Node(from.Spec.NodeName), url(service)), "web-")
		}
		contains(t, h.Until(inPod(from.Name, wget("web")...)...), "web-")
		h.Until(inPod(from.Name, "/tools/appliance", "kubectl", "auth", "whoami")...)
	}
}

func TestLongIPv6(t *testing.T) {
	awaitPairTraffic(t, newPair(t, onlyIPv6), 1)
}

func TestLongDualStack(t *testing.T) {
	h := newPair(t, dualStack)
	agent := h.Node("agent-1")
	awaitPairTraffic(t, h, 2)
	contains(t, awaitPage(t, agent, "http://[fd0a:45::11]:30080"), "web-")
	kept := keepsContainers(t, h, agent)
	runSteps(t, h, []step{
		{"source ranges", sourceRangesCloseTheOtherFamily},
		{"beside a policy of DROP", func(t *testing.T, h *testhost.Host) {
			for _, node := range []*testhost.Host{h, h.Node("agent-1")} {
				node.Run("sh", "-ec", "iptables-nft -P FORWARD DROP; ip6tables-nft -P FORWARD DROP")
				awaitDetail(t, node, "firewall", "FORWARD in ip6tables-nft", true)
			}
			awaitPairTraffic(t, h, 2)
			// A firewall's reload does this.
			h.Run("iptables-nft", "--flush")
			awaitPairTraffic(t, h, 2)
		}},
		{"with host-gw", func(t *testing.T, h *testhost.Host) {
			reconfigure(h, "backend", "flannel-backend: host-gw")
			awaitDetail(t, h.Node("agent-1"), "flannel", "routes at 10.45.0.21", true)
			awaitPairTraffic(t, h, 2)
			if links := h.Run("ip", "link", "show", "type", "vxlan"); links != "" {
				t.Errorf("left are %s", links)
			}
		}},
	})
	kept()
	runSteps(t, agent, []step{{"stop --all", containersStop}, {"reset", resetLeavesNoTrace}})
}

func TestLongServerAtANewAddress(t *testing.T) {
	h := newPair(t, "")
	agent := h.Node("agent-1")
	awaitPairTraffic(t, h, 1)
	uid, kept := uidOf(t, h, "node server-1"), keepsContainers(t, h, agent)

	h.Run("sh", "-ec", "hostname renamed; ip address flush dev eth0; ip address add 10.45.0.98/24 dev eth0")
	awaitAPIAt(t, h, "10.45.0.98")
	awaitNodeAt(t, h, "server-1", "10.45.0.98")
	reconfigure(agent, "join", "join: 10.45.0.98")
	awaitPairTraffic(t, h, 1)
	wantField(t, h, "node server-1", ".metadata.uid", uid)
	kept()
}

func TestLongAnotherCNI(t *testing.T) {
	h := testhost.NewLab(t, "disable-agent: true")
	h.Write("/etc/appliance/config.yaml", "flannel-backend: none")
	h.Signal("TERM")
	awaitDetail(t, h, "kubelet", "cni plugin not initialized", true)
	h.Write("/etc/cni/net.d/mine.conflist", `{"cniVersion": "1.0.0", "name": "mine", "plugins": [
		{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.42.7.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}`)
	h.AwaitReady()
	apply(t, h, webManifest)
	contains(t, awaitPods(t, h, "web", 2, isReady)[0].Status.PodIP, "10.42.7.")
	contains(t, h.Until(inPod("deployment/web", wget("web")...)...), "web-")
}
