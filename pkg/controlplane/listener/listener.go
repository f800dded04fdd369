// Package listener shares the API's port. It reads the start of each TLS
// handshake, and hands the connection on by the protocol (ALPN) that it asks for.
package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"appliance/pkg/lifecycle"
)

const helloTimeout = 30 * time.Second

// Router splits one listener into several.
type Router struct {
	ports    []net.Listener
	fallback *branch
	branches []*branch
}

// New takes the listener over.
func New(port net.Listener) *Router {
	return &Router{ports: []net.Listener{port}, fallback: newBranch(port, "")}
}

// Add takes over listeners at further addresses. It must be called before Run.
func (r *Router) Add(ports ...net.Listener) { r.ports = append(r.ports, ports...) }

// Default gets all that no other listener does, even what isn't TLS.
func (r *Router) Default() net.Listener { return r.fallback }

// For gets the connections that ask for protocol. It must be called before Run.
func (r *Router) For(protocol string) net.Listener {
	b := newBranch(r.ports[0], protocol)
	r.branches = append(r.branches, b)
	return b
}

// Run is the component. Its end closes the port but fails no Accept of the
// listeners that it feeds: an apiserver that is left running would panic.
func (r *Router) Run(ctx context.Context, h *lifecycle.Handle) error {
	h.Ready()
	group, ctx := errgroup.WithContext(ctx)
	for _, port := range r.ports {
		group.Go(func() error {
			return h.Accept(ctx, port, func(conn net.Conn) {
				if !r.route(ctx, conn) {
					_ = conn.Close()
				}
			})
		})
	}
	return group.Wait()
}

func (r *Router) route(ctx context.Context, conn net.Conn) (taken bool) {
	if conn.SetReadDeadline(time.Now().Add(helloTimeout)) != nil {
		return false
	}
	protocols, seen := peek(conn)
	if len(seen) == 0 || conn.SetReadDeadline(time.Time{}) != nil {
		return false
	}
	to := r.fallback
	if i := slices.IndexFunc(r.branches, func(b *branch) bool { return slices.Contains(protocols, b.protocol) }); i >= 0 {
		to = r.branches[i]
	}
	select {
	case to.conns <- detour{conn, io.MultiReader(bytes.NewReader(seen), conn), conn}:
		return true
	case <-to.closed:
	case <-ctx.Done():
	}
	return false
}

// peek has Go's own TLS read a ClientHello, within its limits, and go no further.
func peek(conn net.Conn) (protocols []string, seen []byte) {
	var copied bytes.Buffer
	_ = tls.Server(detour{conn, io.TeeReader(conn, &copied), io.Discard}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			protocols = hello.SupportedProtos
			return nil, errors.ErrUnsupported
		},
	}).Handshake()
	return protocols, copied.Bytes()
}

// detour is a connection whose bytes take another way.
type detour struct {
	net.Conn
	in  io.Reader
	out io.Writer
}

func (d detour) Read(p []byte) (int, error)  { return d.in.Read(p) }
func (d detour) Write(p []byte) (int, error) { return d.out.Write(p) }

// branch is one of a router's listeners.
type branch struct {
	protocol string
	address  net.Addr
	conns    chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

func newBranch(port net.Listener, protocol string) *branch {
	return &branch{protocol: protocol, address: port.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (b *branch) Addr() net.Addr { return b.address }

func (b *branch) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *branch) Close() error {
	b.closing.Do(func() { close(b.closed) })
	return nil
}
