package dashboard

import (
	"io"
	"net"
	"testing"

	"appliance/tests/testhost"
)

const forwardedAt = "127.0.0.1:9443"

// TestInALab has one node, which runs the dashboard from the payload's image, and the shop.
func TestInALab(t *testing.T) {
	node := testhost.NewLab(t, "enable: [dashboard]\nschedulable: true\ncoredns-replicas: 1\n")
	apply(t, node, shop)
	relay(t, node)
	// The link expires, so the browser starts first.
	s := &site{browser: newBrowser(t, node.Machine()), host: node}
	_, s.link = forward(node)
	s.runSteps(t, sharedSteps)
}

// relay leads from the machine's loopback to the node's, as `ssh -L` would. Within the
// node, Chromium would break off its requests for each link that a new pod gets.
func relay(t *testing.T, node *testhost.Host) {
	listener := node.Machine().Occupy(forwardedAt)
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			if inner, err := node.Dial(t.Context(), "tcp", forwardedAt); err == nil {
				go splice(outer, inner)
			} else {
				_ = outer.Close() // the browser tells of it
			}
		}
	}()
}

// splice copies both ways until either side ends.
func splice(one io.ReadWriteCloser, other net.Conn) {
	go func() {
		_, _ = io.Copy(other, one)
		_ = other.Close()
	}()
	_, _ = io.Copy(one, other)
	_ = one.Close()
}
