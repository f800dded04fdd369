package bench

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"

	"appliance/tests/testhost"
)

const (
	// agentTaint keeps CoreDNS on the server, on both sides.
	agentTaint = "bench"
	// idleWindow is the end of idleAfter, in which CPU and writes are counted.
	idleWindow = time.Minute
)

// side is one way to run a server and an agent.
type side interface {
	// install and invite come before the clocks of the server and the agent.
	install(b *testing.B, server, agent node)
	invite(server, agent node)
	apiIsReady(b *testing.B, server node)
	// programs are the processes of a server that a restart ends. Pods outlast them.
	programs(server node) []int
	// directories hold a server's programs and built-in images.
	directories(server node) []string
}

// figures are those of one round of one side, in the units of the report.
type figures struct {
	firstBoot, restart, agentStart, serverMemory, agentMemory, idleCPU, idleWrites, podStart, apiP99, throughput, size float64
}

// BenchmarkWhole compares a server and an agent with stock Kubernetes. The sides take turns.
func BenchmarkWhole(b *testing.B) {
	testhost.Require(b)
	var own, theirs []figures
	for range *rounds {
		for _, turn := range []struct {
			name string
			side side
			all  *[]figures
		}{{"stock", stock{}, &theirs}, {"ours", ours{disable: batteries}, &own}} {
			// A benchmark of its own removes its lab before the next begins.
			if !b.Run(turn.name, func(b *testing.B) { *turn.all = append(*turn.all, measureWhole(b, turn.side)) }) {
				return
			}
		}
	}
	if len(own) > 0 && len(theirs) > 0 {
		compare(own, theirs).save(b)
	}
}

// cluster is a server and an agent of either side.
type cluster struct {
	side          side
	server, agent node
	api           *kubernetes.Clientset
}

func newCluster(b *testing.B, s side) *cluster {
	c := &cluster{side: s}
	c.server, c.agent = blankNodes(b)
	s.install(b, c.server, c.agent)
	// The first start would else wait for the disk to take the programs.
	syscall.Sync()
	return c
}

func measureWhole(b *testing.B, s side) (f figures) {
	c := newCluster(b, s)
	step := func(name string, figure *float64, measure func() float64) {
		*figure = measure()
		fmt.Printf("%s: %s: %.2f\n", b.Name(), name, *figure)
	}
	step("first-boot", &f.firstBoot, func() float64 {
		c.server.powerOn()
		return seconds(func() { c.awaitAPI(b); c.awaitAnswer(b) })
	})
	step("agent-start", &f.agentStart, func() float64 {
		s.invite(c.server, c.agent)
		c.agent.powerOn()
		return seconds(func() { c.awaitAgent(b) })
	})
	step("size", &f.size, func() float64 { return sizeOf(b, c.server.Machine(), s.directories(c.server)...) })

	time.Sleep(idleAfter - idleWindow)
	cpu, written := c.both(node.cpuSeconds), c.both(node.bytesWritten)
	time.Sleep(idleWindow)
	step("idle-cpu", &f.idleCPU, func() float64 { return (c.both(node.cpuSeconds) - cpu) / idleWindow.Seconds() * 100 })
	step("idle-writes", &f.idleWrites, func() float64 { return (c.both(node.bytesWritten) - written) / idleWindow.Seconds() / 1e3 })
	step("server-memory", &f.serverMemory, c.server.megabytes)
	step("agent-memory", &f.agentMemory, c.agent.megabytes)

	step("pod-start", &f.podStart, func() float64 { return seconds(func() { c.runPods(b, "many", 50, c.agent) }) })
	step("api-p99", &f.apiP99, func() float64 { return apiP99(b, c.api).Seconds() * 1e3 })
	step("throughput", &f.throughput, func() float64 { return c.throughput(b) })
	step("restart", &f.restart, func() float64 { c.endServer(b); return seconds(func() { c.awaitAPI(b) }) })
	b.ReportMetric(0, "ns/op")
	return f
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

func (c *cluster) both(figure func(node) float64) float64 { return figure(c.server) + figure(c.agent) }

func (c *cluster) awaitAPI(b *testing.B) {
	testhost.Eventually(b, "the kubeconfig", func() error { _, err := os.Stat(c.server.Path(testhost.AdminKubeconfig)); return err })
	c.api = c.server.Admin()
	testhost.Eventually(b, "/readyz", readyz(b, c.api))
	c.side.apiIsReady(b, c.server)
}

// endServer kills its programs, and returns when the node has started them again.
func (c *cluster) endServer(b *testing.B) {
	programs := c.side.programs(c.server)
	for _, pid := range programs {
		testhost.Must(b, syscall.Kill(pid, syscall.SIGKILL))
	}
	testhost.Eventually(b, "a new start", func() error {
		if pid := c.server.role(); pid == 0 || slices.Contains(programs, pid) {
			return errors.New("there is none")
		}
		return nil
	})
}
