// Package balancer gives an agent's components one address for the API, on
// loopback, whatever the server's is. It passes TLS through.
package balancer

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"appliance/pkg/lifecycle"
)

const (
	// Address is on k3s's port for the same thing.
	Address = "127.0.0.1:6444"
	// URL verifies, as a server's certificate names loopback.
	URL = "https://" + Address

	dialTimeout = 10 * time.Second
)

// Balancer can run once.
type Balancer struct {
	// Connected, if set, is told of new connections to the server, unless it is full.
	Connected chan struct{}

	lastFailure atomic.Pointer[time.Time]
}

// LastFailure is when a server last couldn't be reached; zero for never.
func (b *Balancer) LastFailure() time.Time {
	if when := b.lastFailure.Load(); when != nil {
		return *when
	}
	return time.Time{}
}

// Run is the component. server is HOST:PORT, and is resolved for each connection.
func (b *Balancer) Run(ctx context.Context, h *lifecycle.Handle, listener net.Listener, server string) error {
	h.Check(func(ctx context.Context) error {
		conn, err := b.dial(ctx, server)
		if err != nil {
			return fmt.Errorf("the server can't be reached: %w; pods keep running, and the agent keeps trying", err)
		}
		return conn.Close()
	})
	h.ReadyWith("the server is " + server)
	return h.Accept(ctx, listener, func(client net.Conn) {
		defer client.Close() //nolint:errcheck // the client sees what is lost
		if conn, err := b.dial(ctx, server); err == nil {
			select {
			case b.Connected <- struct{}{}:
			default:
			}
			splice(client, conn)
		}
	})
}

func (b *Balancer) dial(ctx context.Context, server string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", server)
	if err != nil {
		b.lastFailure.Store(new(time.Now()))
	}
	return conn, err
}

// splice ends both ways when either ends: no client of the API half-closes.
func splice(client, server net.Conn) {
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pass(server, client)
	pass(client, server)
	_ = server.Close()
}
