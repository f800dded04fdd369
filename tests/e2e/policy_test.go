package e2e

import (
	"fmt"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

func policy(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

// podNetwork runs commands in a pod's network, with no kubelet's help.
type podNetwork struct {
	node         *testhost.Host
	pid, address string
}

func networkOf(t *testing.T, h *testhost.Host, name string) podNetwork {
	p := awaitPods(t, h, name, 1, isReady)[0]
	node := h.Node(p.Spec.NodeName)
	_, id, _ := strings.Cut(p.Status.ContainerStatuses[0].ContainerID, "://")
	return podNetwork{node, strings.TrimSpace(node.Run("appliance", "crictl", "inspect", "-o", "go-template", "--template={{.info.pid}}", id)), p.Status.PodIP}
}

func (p podNetwork) reaches(address string) bool {
	return p.node.Try("nsenter", "--net", "--target", p.pid, "timeout", "5", "bash", "-c", "exec 3<>/dev/tcp/"+strings.Replace(address, ":", "/", 1)).Status == 0
}

type reach struct {
	from podNetwork
	to   string
	open bool
}

func checkPaths(paths []reach) error {
	for i, p := range paths {
		if p.from.reaches(p.to) != p.open {
			return fmt.Errorf("path %d, from %s to %s, should be open: %v", i, p.from.address, p.to, p.open)
		}
	}
	return nil
}

func (l batteryLab) policies(t *testing.T, h *testhost.Host) {
	l.neighbour.In(t).Occupy(neighbourAddress + ":9001")
	l.neighbour.In(t).Occupy(neighbourAddress + ":9002")
	deploy(t, h, webPod("vault", "agent-1")+webPod("friend", "server-1")+webPod("stranger", "agent-1")+service("vault", "selector: {app: vault}, ports: [{port: 80}]"))
	vault, friend, stranger := networkOf(t, h, "vault"), networkOf(t, h, "friend"), networkOf(t, h, "stranger")
	byService := h.Kubectl("get", "service", "vault", "-o", "jsonpath={.spec.clusterIP}") + ":80"
	paths := func(isFree bool) []reach {
		return []reach{
			{friend, vault.address + ":80", true}, {friend, byService, true}, {stranger, byService, isFree},
			{vault, neighbourAddress + ":9001", true}, {vault, neighbourAddress + ":9002", isFree}, {vault, friend.address + ":80", isFree},
			{stranger, friend.address + ":80", true},
		}
	}
	await := func(isFree bool) {
		t.Helper()
		testhost.Eventually(t, "the paths", func() error { return checkPaths(paths(isFree)) })
	}
	await(true)
	deploy(t, h, policy("vault", `podSelector: {matchLabels: {app: vault}}, policyTypes: [Ingress, Egress],
  ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}], ports: [{port: http}]}],
  egress: [{to: [{ipBlock: {cidr: `+neighbourAddress+`/32}}], ports: [{port: 9001}]}]`))
	await(false)

	// A mistake in its config keeps the process down. Then it comes back while the paths are tried.
	agent := h.Node("agent-1")
	for _, signal := range []string{"TERM", "KILL"} {
		agent.Write("/etc/appliance/config.yaml.d/down.yaml", "no-such-option: true")
		agent.Signal(signal)
		testhost.Must(t, checkPaths(paths(false)))
		agent.Run("rm", "/etc/appliance/config.yaml.d/down.yaml")
		testhost.Eventually(t, "the agent to be back", func() error {
			if stranger.reaches(vault.address + ":80") {
				t.Fatal("the policy has fallen open")
			}
			if result := agent.Try("appliance", "status"); result.Status != 0 {
				return fmt.Errorf("%+v", result)
			}
			return nil
		})
	}
	agent.Run("nft", "delete", "table", "ip", "appliance-policy")
	await(false)
	awaitPods(t, h, "vault", 1, isReady)

	h.Kubectl("delete", "networkpolicy", "vault")
	await(true)
	if tables := agent.Run("nft", "list", "tables"); strings.Contains(tables, "appliance-policy") {
		t.Errorf("with no policy, there are the tables %s", tables)
	}
}
