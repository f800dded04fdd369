package bench

import (
	"fmt"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

// batteries are what stock Kubernetes has none of.
const batteries = "metrics-server, local-storage, servicelb, ingress, network-policy, helm-controller"

// ours is appliance, with the batteries that are named turned off.
type ours struct{ disable string }

func (o ours) install(b *testing.B, server, agent node) {
	server.put("/etc/appliance/config.yaml", "disable: ["+o.disable+"]")
	for _, n := range []node{server, agent} {
		n.put("/var/lib/appliance/images/busybox.tar", testhost.Archive(b, testhost.Busybox(b, testhost.Image)))
	}
}

func (ours) apiIsReady(*testing.B, node) {}

func (ours) invite(server, agent node) {
	command := strings.Fields(server.Until("appliance", "token", "create"))
	agent.put("/etc/appliance/config.yaml", fmt.Sprintf("join: %s\ntoken: %s\nnode-taint: [%s:NoSchedule]\n", command[3], command[5], agentTaint))
}

func (ours) programs(server node) []int { return []int{server.role()} }

func (ours) directories(server node) []string {
	return []string{server.bin(), server.Disk() + "/var/lib/appliance/bin"}
}
