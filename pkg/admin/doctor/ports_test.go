package doctor

import (
	"errors"
	"net"
	"os"
	"testing"

	"appliance/pkg/node/host"
)

func TestPorts(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	taken := []host.Port{{Address: listener.Addr().String(), Purpose: "a test"}}
	// Without a node, the real VXLAN port is left alone.
	check := func(f facts) []Finding { f.hasNoNode = true; return checkPorts(f) }
	expect(t, check, []outcome{
		{"free", func(m *machine) { m.Ports.API = []host.Port{{Address: "127.0.0.1:0"}} }, OK, "free"},
		{"taken", func(m *machine) { m.Ports.API = taken }, Failed, "ss -ltnp"},
		{"ours", func(m *machine) { m.Ports.Etcd, m.pid = taken, os.Getpid() }, OK, "held by the running server"},
		{"another's, while ours runs", func(m *machine) { m.Ports.API, m.pid = taken, os.Getppid() }, Failed, "is taken"},
		{"perhaps ours", func(m *machine) { m.Ports.API, m.mayRun = taken, errors.New("use sudo") }, Skipped, "use sudo"},
		{"another role's", func(m *machine) { m.Ports.Balancer, m.Ports.Kubelet = taken, taken }, OK, ""},
		{"an external etcd's", func(m *machine) { m.Ports.Etcd, m.Datastore.Endpoints = taken, []string{"http://127.0.0.1:2379"} }, OK, ""},
	})
}

func TestOverlayPort(t *testing.T) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	port := conn.LocalAddr().(*net.UDPAddr).Port
	wantOne(t, checkOverlayPort(port, Failed), Failed, "ss -lunp")
	must(t, conn.Close())
	if found := checkOverlayPort(port, Failed); found != nil {
		t.Errorf("once free: %+v", found)
	}
}
