package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"appliance/tests/testhost"
)

// The steps share a lab of one server and two agents, and the later ones build on
// the earlier. Each is given the server.
func TestCluster(t *testing.T) {
	machine := testhost.New(t)
	before := machineState(machine)
	machine.Run(machine.LabUp("", "--offline", "--agents=2")...)
	h := machine.Node("server-1")
	apply(t, h, onePerAgent(t, webManifest))
	if !runSteps(t, h, []step{
		{"only a pod that tolerates it lands on the server", podsLandWhereTheyShould},
		{"pods reach each other", podsReachEachOther},
		{"large packets cross", largePacketsCross},
		{"NodePorts and hostPorts answer", portsAnswerEverywhere},
		{"pods reach the API", podsReachTheAPI},
		{"logs, exec, cp and port-forward", kubectlReachesPods},
		{"volumes, limits and seccomp", podsAreConfinedAndSupplied},
		{"the server keeps to itself", serverKeepsToItself},
		{"a kill restarts no container", killsRestartNothing},
		{"an agent's new address and hostname", agentMoves},
		{"each refusal has its message", agentsAreRefused},
		{"an agent that boots before its server", agentBootsFirst},
		{"an agent that is deleted and joins again", agentRejoins},
		{"an agent with a new name", agentIsRenamed},
		{"a server whose Node is deleted", serverRejoins},
	}) {
		return
	}
	machine.Run("appliance", "lab", "down")
	checkUnchanged(t, machine, before)
}

// onePerAgent puts, in place of the pods' toleration, a rule that keeps them apart.
func onePerAgent(t *testing.T, manifest string) string {
	before, rest, _ := strings.Cut(manifest, "      tolerations:\n")
	_, after, found := strings.Cut(rest, "\n")
	if !found {
		t.Fatal("the manifest has no toleration")
	}
	return before + `      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
` + after
}

// webOnAgents gives the pod of agent-1 first.
func webOnAgents(t *testing.T, h *testhost.Host) []corev1.Pod {
	t.Helper()
	web := awaitPods(t, h, "web", 2, isReady)
	slices.SortFunc(web, func(a, b corev1.Pod) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
	if web[0].Spec.NodeName != "agent-1" || web[1].Spec.NodeName != "agent-2" {
		t.Fatalf("the pods are on %s and %s", web[0].Spec.NodeName, web[1].Spec.NodeName)
	}
	return web
}

// awaitTraffic waits for the two agents' pods to reach each other.
func awaitTraffic(t *testing.T, h *testhost.Host) {
	t.Helper()
	web := webOnAgents(t, h)
	for i, from := range web {
		to := web[1-i]
		contains(t, h.Until(inPod(from.Name, wget(to.Status.PodIP)...)...), to.Name)
	}
}

func podsLandWhereTheyShould(t *testing.T, h *testhost.Host) {
	contains(t, strings.Join(strings.Fields(h.Kubectl("get", "nodes")), " "), "server-1 Ready control-plane", "agent-1 Ready <none>", "agent-2 Ready <none>")
	webOnAgents(t, h)
	// Only the server has room for a third.
	h.Kubectl("scale", "deployment/web", "--replicas=3")
	awaitPods(t, h, "web", 3, func(p corev1.Pod) bool {
		return isReady(p) && p.Spec.NodeName != "server-1" || len(p.Status.Conditions) > 0 && strings.Contains(p.Status.Conditions[0].Message, "untolerated taint")
	})
	h.Kubectl("scale", "deployment/web", "--replicas=2")

	apply(t, h, pod("tolerant", testhost.Image, "until timeout 5 wget -qO- web; do sleep 1; done", "")+"  nodeSelector: {kubernetes.io/hostname: server-1}\n")
	awaitPods(t, h, "tolerant", 1, hasEnded)
	contains(t, h.Kubectl("logs", "tolerant"), "web-")
	h.Kubectl("delete", "pod", "tolerant")
	if hint := detail(h, "registration"); hint != "" {
		t.Errorf("beside agents, the server says %q", hint)
	}
}

func largePacketsCross(t *testing.T, h *testhost.Host) {
	web := webOnAgents(t, h)
	h.Run(inPod(web[1].Name, "dd", "if=/dev/zero", "of=/site/large", "bs=1000", "count=1000")...)
	contains(t, h.Run(inPod(web[0].Name, "sh", "-c", "timeout 60 wget -qO- "+web[1].Status.PodIP+"/large | wc -c")...), "1000000")
}

func portsAnswerEverywhere(t *testing.T, h *testhost.Host) {
	apply(t, h, pod("host-port", testhost.Image, "hostname >/tmp/index.html; exec httpd -f -h /tmp", "ports: [{containerPort: 80, hostPort: 8080}]")+"  nodeName: agent-1\n")
	service := h.Kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
	for _, name := range []string{"server-1", "agent-1", "agent-2"} {
		from := h.Node(name)
		contains(t, awaitPage(t, from, "http://10.45.0.21:8080"), "host-port")
		for _, address := range []string{service, serverAddress + ":30080", "10.45.0.21:30080", "10.45.0.22:30080"} {
			answers := map[string]bool{}
			testhost.Eventually(t, "both pods to answer "+name+" at "+address, func() error {
				if answers[awaitPage(t, from, "http://"+address)] = true; len(answers) != 2 {
					return fmt.Errorf("got %v", answers)
				}
				return nil
			})
		}
	}
	h.Kubectl("delete", "pod", "host-port")
}

func serverKeepsToItself(t *testing.T, h *testhost.Host) {
	awaitOnlyShimsAndContainers(t, h)
	awaitOnlyShimsAndContainers(t, h.Node("agent-1"))
	for port, open := range map[string]bool{"6443": true, "2379": false, "2380": false, "2382": false} {
		conn, err := h.Node("agent-1").Dial(t.Context(), "tcp", serverAddress+":"+port)
		if (err == nil) != open {
			t.Errorf("from an agent to port %s: %v", port, err)
		}
		if err == nil {
			testhost.Must(t, conn.Close())
		}
	}
	etcdWantsItsCertificate(t, h)
}

func killsRestartNothing(t *testing.T, h *testhost.Host) {
	agent := h.Node("agent-1")
	// It has joined, so it needs neither the token nor the server's address.
	agent.Write("/etc/appliance/config.yaml", "")
	state := func() string {
		return h.Kubectl("get", "nodes,deployments,pods,services,configmaps,secrets", "-A", "-o",
			`jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.status.containerStatuses[*].restartCount}{"\n"}{end}`)
	}
	// No pod may be on its way in or out: two are the web's, and two CoreDNS's.
	awaitDetail(t, h, "dns-spread", "pod", false)
	awaitPodsIn(t, h, "", "", 4, func(p corev1.Pod) bool { return isReady(p) && p.DeletionTimestamp == nil })
	web, before, kept := webOnAgents(t, h), state(), keepsContainers(t, h, agent, h.Node("agent-2"))
	for _, name := range []string{"server-1", "agent-1"} {
		node := h.Node(name)
		if end := node.Signal("KILL"); end != "signal SIGKILL" {
			t.Errorf("%s ended with %s", name, end)
		}
		if _, err := get(h.Node("agent-2"), nil, "http://"+web[0].Status.PodIP); err != nil {
			t.Errorf("while %s was down: %v", name, err)
		}
		node.AwaitReady()
		// Once it runs a new pod, the kubelet has had its say on the old.
		apply(t, h, pod("after", testhost.Image, "until timeout 5 wget -qO- web; do sleep 1; done", "")+"  nodeName: "+name+"\n")
		awaitPods(t, h, "after", 1, hasEnded)
		h.Kubectl("delete", "pod", "after")
	}
	awaitTraffic(t, h)
	kept()
	testhost.Eventually(t, "all to be as it was", func() error {
		if after := state(); after != before {
			return fmt.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
		return nil
	})
}
