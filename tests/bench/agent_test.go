package bench

import (
	"testing"
	"time"

	"appliance/tests/testhost"
)

type agentSample struct{ nodeReady, firstAnswer, agentPSS, serverPSS, serverNodePSS float64 }

// BenchmarkAgent measures first boots of an agent beside a server that is ready.
// The baseline is that server's process.
func BenchmarkAgent(b *testing.B) {
	testhost.Require(b)
	var samples []agentSample
	for range *rounds {
		samples = append(samples, measureAgent(b))
	}
	b.ReportMetric(0, "ns/op")
	median(b, "node-ready-s", samples, func(s agentSample) float64 { return s.nodeReady })
	median(b, "first-dns-answer-s", samples, func(s agentSample) float64 { return s.firstAnswer })
	median(b, "server node-pss-MB", samples, func(s agentSample) float64 { return s.serverNodePSS })
	baseline := median(b, "server process-pss-MB", samples, func(s agentSample) float64 { return s.serverPSS })
	b.ReportMetric(median(b, "process-pss-MB", samples, func(s agentSample) float64 { return s.agentPSS })/baseline, "process-pss-MB/server")
}

func measureAgent(b *testing.B) (s agentSample) {
	machine := testhost.New(b)
	up := machine.Spawn(machine.LabUp("", "--offline", "--agents=1")...)
	server, agent := machine.Node("server-1"), machine.Node("agent-1")
	since := startClock(b, up, "agent-1", agent)
	s.nodeReady = since("the Node", nodeReady(b, server.Admin().RESTClient(), "agent-1"))
	s.firstAnswer = since("DNS", func() error { return askDNS(b.Context(), agent) })

	// The agent is measured with no pod, and one of CoreDNS's may be on its way there.
	server.Kubectl("drain", "agent-1")
	time.Sleep(idleAfter)
	s.agentPSS, _ = memoryOf(b, agent)
	s.serverPSS, s.serverNodePSS = memoryOf(b, server)
	machine.Run("appliance", "lab", "down")
	return s
}
