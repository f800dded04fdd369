package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"appliance/tests/testhost"
)

// askOver gives a name's address or an address's name or, with neither, the answer's
// code. Like the C library, it waits five seconds and tries twice.
func askOver(ctx context.Context, h *testhost.Host, network, server, name string) (string, error) {
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA)
	if reverse, err := dns.ReverseAddr(name); err == nil {
		question.SetQuestion(reverse, dns.TypePTR)
	}
	var failures error
	for range 2 {
		conn, err := h.Dial(ctx, network, server)
		if err != nil {
			return "", err
		}
		reply, _, err := (&dns.Client{Timeout: 5 * time.Second}).ExchangeWithConn(question, &dns.Conn{Conn: conn})
		if err = errors.Join(err, conn.Close()); err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		if len(reply.Answer) > 0 {
			return dns.Field(reply.Answer[0], 1), nil
		}
		return dns.RcodeToString[reply.Rcode], nil
	}
	return "", failures
}

func awaitAnswer(t *testing.T, h *testhost.Host, server, name, want string) {
	t.Helper()
	testhost.Eventually(t, fmt.Sprintf("%s to give %s for %s", server, want, name), func() error {
		got, err := askOver(t.Context(), h, "udp", server, name)
		if err == nil && got != want {
			err = errors.New("it gives " + got)
		}
		return err
	})
}

// keepAsking asks the Service for a cluster's name until stop, and fails the test at a wrong or missing answer.
func keepAsking(t *testing.T, h *testhost.Host) (stop func()) {
	awaitAnswer(t, h, clusterDNS+":53", apiName, apiAddress)
	done, asked := make(chan struct{}), 0
	var asking sync.WaitGroup
	asking.Go(func() {
		for {
			if got, err := askOver(t.Context(), h, "udp", clusterDNS+":53", apiName); got != apiAddress {
				t.Errorf("at %s, question %d got %q: %v", time.Now().Format(time.TimeOnly), asked, got, err)
				return
			}
			asked++
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return func() {
		close(done)
		asking.Wait()
		t.Logf("asked %d times", asked)
	}
}

// serveDNS says that every name is 192.0.2.7, and every address outside.test, until the test ends.
func serveDNS(h *testhost.Host, address string) {
	server := dns.Server{PacketConn: h.OccupyUDP(address), Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		reply := new(dns.Msg).SetReply(question)
		asked := question.Question[0]
		switch header := (dns.RR_Header{Name: asked.Name, Rrtype: asked.Qtype, Class: dns.ClassINET}); asked.Qtype {
		case dns.TypeA:
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP("192.0.2.7")}}
		case dns.TypePTR:
			reply.Answer = []dns.RR{&dns.PTR{Hdr: header, Ptr: "outside.test."}}
		}
		_ = w.WriteMsg(reply) // whoever asked will tell
	})}
	go server.ActivateAndServe() //nolint:errcheck // it ends when the test closes its socket
}
