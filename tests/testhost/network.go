package testhost

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"appliance/tests/innet"
)

func (h *Host) inNetwork(open func() error) error {
	return innet.Do(fmt.Sprintf("/proc/%d/ns/net", h.PID()), open)
}

// Dial connects from inside the host. The address must be numeric.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return h.DialWith(ctx, new(net.Dialer), network, address)
}

// DialWith is Dial with the given dialer.
func (h *Host) DialWith(ctx context.Context, dialer *net.Dialer, network, address string) (conn net.Conn, err error) {
	err = h.inNetwork(func() (err error) {
		conn, err = dialer.DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Occupy holds a TCP port on the host until the test ends.
func (h *Host) Occupy(address string) net.Listener {
	h.t.Helper()
	h.Run("ip", "link", "set", "lo", "up")
	var listener net.Listener
	Must(h.t, h.inNetwork(func() (err error) {
		listener, err = net.Listen("tcp4", address)
		return err
	}))
	h.t.Cleanup(func() { Must(h.t, listener.Close()) })
	return listener
}

// OccupyUDP holds a UDP port on the host until the test ends.
func (h *Host) OccupyUDP(address string) (conn net.PacketConn) {
	h.t.Helper()
	Must(h.t, h.inNetwork(func() (err error) {
		conn, err = net.ListenPacket("udp4", address)
		return err
	}))
	h.t.Cleanup(func() { Must(h.t, conn.Close()) })
	return conn
}

// AddLink gives the host an interface that leads nowhere.
func (h *Host) AddLink(name, address string) {
	h.t.Helper()
	h.Run("ip", "link", "add", name, "up", "type", "bridge")
	h.Run("ip", "address", "add", address, "dev", name)
}

// AdminKubeconfig is where a server writes it by default.
const AdminKubeconfig = "/etc/appliance/admin.kubeconfig"

// AdminConfig reads the admin kubeconfig, for a client inside the host.
func (h *Host) AdminConfig() *rest.Config {
	h.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(h.Read(AdminKubeconfig))
	Must(h.t, err)
	return config
}

// Client returns a client that dials from inside the host.
func (h *Host) Client(config *rest.Config) *kubernetes.Clientset {
	h.t.Helper()
	config = rest.CopyConfig(config)
	config.Dial, config.QPS, config.Proxy = h.Dial, -1, http.ProxyURL(nil)
	client, err := kubernetes.NewForConfig(config)
	Must(h.t, err)
	return client
}

// Admin returns a client with the admin kubeconfig.
func (h *Host) Admin() *kubernetes.Clientset {
	h.t.Helper()
	return h.Client(h.AdminConfig())
}

// Plug gives the host the link eth0 with an address, on a bridge that is in hub.
func (h *Host) Plug(hub *Host, address string) {
	h.t.Helper()
	port := fmt.Sprint("port", h.holder)
	hub.Try("ip", "link", "add", "switch", "up", "type", "bridge") // it may be there
	hub.Run("ip", "link", "add", port, "up", "master", "switch", "type", "veth", "peer", "name", "eth0", "netns", fmt.Sprint(h.holder))
	h.Run("sh", "-ec", "ip link set lo up; ip link set eth0 up; ip address add "+address+" dev eth0")
}
