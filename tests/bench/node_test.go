package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"appliance/tests/testhost"
)

type nodeSample struct{ apiReady, nodeReady, firstAnswer, processPSS, nodePSS float64 }

// BenchmarkServer measures first boots of a server with its node, in a lab. The
// baseline is the same server with --disable-agent, in the same kind of lab.
func BenchmarkServer(b *testing.B) {
	testhost.Require(b)
	var whole, alone []nodeSample
	for range *rounds {
		whole = append(whole, measureServer(b, true))
		alone = append(alone, measureServer(b, false))
	}
	b.ReportMetric(0, "ns/op")
	apiReady := func(s nodeSample) float64 { return s.apiReady }
	processPSS := func(s nodeSample) float64 { return s.processPSS }
	baseTime, baseMemory := median(b, "no node api-ready-s", alone, apiReady), median(b, "no node process-pss-MB", alone, processPSS)
	for _, row := range []struct {
		unit     string
		figure   func(nodeSample) float64
		baseline float64
	}{
		{"api-ready-s", apiReady, baseTime},
		{"node-ready-s", func(s nodeSample) float64 { return s.nodeReady }, baseTime},
		{"first-dns-answer-s", func(s nodeSample) float64 { return s.firstAnswer }, baseTime},
		{"process-pss-MB", processPSS, baseMemory},
		{"node-pss-MB", func(s nodeSample) float64 { return s.nodePSS }, baseMemory},
	} {
		b.ReportMetric(median(b, row.unit, whole, row.figure)/row.baseline, row.unit+"/no-node")
	}
}

func measureServer(b *testing.B, withNode bool) (s nodeSample) {
	machine := testhost.New(b)
	up := machine.Spawn(machine.LabUp(fmt.Sprint("disable-agent: ", !withNode), "--offline")...)
	h := machine.Node("server-1")
	since := startClock(b, up, "server-1", h)
	since("the kubeconfig", func() error { _, err := os.Stat(h.Path(testhost.AdminKubeconfig)); return err })
	api := h.Admin().RESTClient()
	s.apiReady = since("/readyz", func() error { return api.Get().AbsPath("/readyz").MaxRetries(0).Do(b.Context()).Error() })
	if withNode {
		s.nodeReady = since("the Node", nodeReady(b, api, "server-1"))
		s.firstAnswer = since("DNS", func() error { return askDNS(b.Context(), h) })
	}

	time.Sleep(idleAfter)
	s.processPSS, s.nodePSS = memoryOf(b, h)
	machine.Run("appliance", "lab", "down")
	return s
}

// startClock waits for `lab up` to start the node's appliance, and then ends the
// command, whose polling would take a share of the machine. The function that it
// returns waits for a condition, and gives the seconds since the start.
func startClock(b *testing.B, up *testhost.Process, name string, h *testhost.Host) func(string, func() error) float64 {
	up.AwaitFile("/var/lib/appliance-lab/default/" + name + "/node.json")
	up.Await("the node's process", func() error {
		if rolePID(h) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	began := time.Now()
	up.Stop(syscall.SIGKILL)
	return func(what string, check func() error) float64 {
		testhost.Eventually(b, what, check)
		return time.Since(began).Seconds()
	}
}

func nodeReady(b *testing.B, api rest.Interface, name string) func() error {
	return func() error {
		node, err := api.Get().AbsPath("/api/v1/nodes", name).DoRaw(b.Context())
		if err == nil && !strings.Contains(string(node), `"reason":"KubeletReady"`) {
			return errors.New("it is not Ready")
		}
		return err
	}
}

// memoryOf gives the PSS of a node's appliance, and of all its processes.
func memoryOf(b *testing.B, h *testhost.Host) (process, all float64) {
	process = pss(b, rolePID(h))
	for _, pid := range processes(h) {
		all += pss(b, pid)
	}
	h.Run("appliance", "status")
	return process, all
}

// askDNS goes through the kube-dns Service.
func askDNS(ctx context.Context, h *testhost.Host) error {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return h.Dial(ctx, network, "10.43.0.254:53")
	}}
	_, err := resolver.LookupNetIP(ctx, "ip4", "kubernetes.default.svc.cluster.local.")
	return err
}

// processes are all that descend from the node's first, which stands in for the
// machine's service manager and isn't counted.
func processes(h *testhost.Host) []int { return descendants(h.PID()) }

func descendants(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			var pid int
			if _, err := fmt.Sscan(field, &pid); err == nil {
				pids = append(append(pids, pid), descendants(pid)...)
			}
		}
	}
	return pids
}

func rolePID(h *testhost.Host) int {
	for _, pid := range processes(h) {
		if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); string(line) == "appliance\x00server\x00" || string(line) == "appliance\x00agent\x00" {
			return pid
		}
	}
	return 0
}
