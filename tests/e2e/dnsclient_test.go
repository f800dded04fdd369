package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"appliance/tests/testhost"
)

var questions atomic.Uint32

// newFlow takes UDP ports in turn, from below those that the kernel draws. A port that came up again
// within half a minute would lead to the pod that answered it before, whatever the rules say by then.
func newFlow(network string) *net.Dialer {
	if network != "udp" {
		return new(net.Dialer)
	}
	return &net.Dialer{LocalAddr: &net.UDPAddr{Port: 12000 + int(questions.Add(1)%16000)}}
}

// askOver gives a name's address or an address's name or, with neither, the answer's
// code. Like the C library, it waits five seconds and tries twice.
func askOver(ctx context.Context, h *testhost.Host, network, server, name string) (string, error) {
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA)
	if reverse, err := dns.ReverseAddr(name); err == nil {
		question.SetQuestion(reverse, dns.TypePTR)
	}
	var failures error
	for range 2 {
		conn, err := h.DialWith(ctx, newFlow(network), network, server)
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
				t.Errorf("at %s, question %d got %q: %v\n%s", time.Now().Format(time.StampMilli), asked, got, err, waysToDNS(h))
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

// waysToDNS shows whether a node's rules lag behind the endpoints, or no pod was ready.
func waysToDNS(h *testhost.Host) string {
	rules := h.Try("sh", "-c", "nft list table ip kube-proxy | grep -E 'udp.*(dnat|53)|dnat.*53'")
	endpoints := h.Node("server-1").Try(inSystem("get endpointslices -l kubernetes.io/service-name=kube-dns -o",
		`jsonpath={range .items[*].endpoints[*]}{.addresses} {.nodeName} {.conditions}{"\n"}{end}`)...)
	return strings.Join([]string{"the node's rules:", rules.Stdout + rules.Stderr, "the endpoints:", endpoints.Stdout + endpoints.Stderr}, "\n")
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
