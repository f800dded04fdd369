package link

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"appliance/pkg/base/latest"
	"appliance/pkg/cluster/wire"
	"appliance/pkg/pki"
	"appliance/pkg/process/lifecycle"
)

// ServerOptions configures a server's end.
type ServerOptions struct {
	// Listener accepts the connections that ask for Protocol.
	Listener net.Listener
	PKI      pki.Store
	// Servers returns the addresses of the cluster's servers.
	Servers func() []string
	// Check succeeds while this server can serve an agent's requests.
	Check lifecycle.Probe
	// Report is called with the CAs that a node uses. The function that it returns is called when the link closes.
	Report  func(node, authorities string) (end func())
	Tunnels *Tunnels
}

// Serve is the server's component. It stops before the API server, so that the agents have moved away by then.
func Serve(ctx context.Context, h *lifecycle.Handle, opts ServerOptions) error {
	current := new(latest.Value[heartbeat])
	current.Set(heartbeat{true, opts.Servers()})
	var publishing sync.WaitGroup
	defer publishing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	publishing.Go(func() { opts.publishHealth(ctx, current) })

	endpoint := wire.Endpoint{Protocol: Protocol, PKI: opts.PKI, Own: pki.APIServer, CA: pki.ClusterCA, Admits: func(c *x509.Certificate) error {
		if holder := pki.HolderOf(c); holder == (pki.Holder{}) || c.Subject.CommonName != "system:node:"+holder.Name {
			return errors.New("its certificate is no agent's")
		}
		return nil
	}}
	h.Ready()
	return h.Accept(ctx, opts.Listener, func(raw net.Conn) {
		conn, asked, err := wire.Answer[hello](ctx, endpoint, raw, helloTimeout)
		if err != nil {
			h.Log.WithError(err).Debug("no link with ", raw.RemoteAddr())
			return
		}
		defer conn.Close() //nolint:errcheck // the agent sees what is lost
		if conn.SetDeadline(time.Time{}) != nil {
			return
		}
		node := pki.HolderOf(conn.Other())
		if asked.Tunnel {
			opts.Tunnels.serve(conn, node.UID)
			return
		}
		defer opts.Report(node.Name, asked.Authorities)()
		sendHeartbeats(conn, current)
	})
}

func (o ServerOptions) publishHealth(ctx context.Context, current *latest.Value[heartbeat]) {
	for tick := time.Tick(heartbeatInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		last, _ := current.Get()
		now := heartbeat{true, o.Servers()}
		if len(now.Servers) > 1 {
			checking, cancel := context.WithTimeout(ctx, heartbeatInterval)
			now.Healthy = o.Check(checking) == nil
			cancel()
		} else if last.Healthy && slices.Equal(now.Servers, last.Servers) {
			continue
		}
		current.Set(now)
	}
}

func sendHeartbeats(conn wire.Conn, current *latest.Value[heartbeat]) {
	gone := make(chan struct{})
	go func() {
		_, _ = io.CopyN(io.Discard, conn, 1) // the agent has no more to say
		close(gone)
	}()
	for {
		now, next := current.Get()
		if conn.SetWriteDeadline(time.Now().Add(helloTimeout)) != nil || wire.Send(conn, now) != nil {
			return
		}
		select {
		case <-gone:
			return
		case <-next:
		}
	}
}
