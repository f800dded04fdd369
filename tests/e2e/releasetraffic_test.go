package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"appliance/tests/innet"
	"appliance/tests/testhost"
)

// traffic is flows of requests, none of which may fail.
type traffic struct {
	t       *testing.T
	stopped atomic.Bool
	running sync.WaitGroup
	counts  map[string]*atomic.Int64
}

func newTraffic(t *testing.T) *traffic {
	flows := &traffic{t: t, counts: map[string]*atomic.Int64{}}
	t.Cleanup(flows.stop)
	return flows
}

// add waits for a request to succeed, and then repeats it until stop.
func (f *traffic) add(name string, request func() error) {
	f.t.Helper()
	testhost.Eventually(f.t, name, request)
	count := new(atomic.Int64)
	f.counts[name] = count
	f.running.Go(func() {
		failing := false
		for pace := time.Tick(200 * time.Millisecond); !f.stopped.Load(); <-pace {
			began := time.Now()
			err := request()
			if err != nil && !failing {
				f.t.Errorf("%s fails from %s: %v", name, began.Format(time.StampMilli), err)
			} else if err == nil && failing {
				f.t.Logf("%s works again at %s", name, time.Now().Format(time.StampMilli))
			}
			failing = err != nil
			count.Add(1)
		}
		f.t.Logf("%s: %d requests", name, count.Load())
	})
}

// awaitMore returns once each flow has made further requests.
func (f *traffic) awaitMore(t *testing.T) {
	t.Helper()
	for name, count := range f.counts {
		want := count.Load() + 2
		testhost.Eventually(t, name, func() error {
			if count.Load() < want {
				return errors.New("a request hangs")
			}
			return nil
		})
	}
}

func (f *traffic) stop() {
	f.stopped.Store(true)
	f.running.Wait()
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func (p podNetwork) dialer() dialFunc {
	path := p.node.Path("/proc/" + p.pid + "/ns/net")
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = innet.Do(path, func() (err error) {
			conn, err = newFlow(network).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
}

// fetches gets a page by a new connection each time.
func (dial dialFunc) fetches(url, want string) func() error {
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	return func() error {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close() //nolint:errcheck // only read
		page, err := io.ReadAll(response.Body)
		if err == nil && strings.TrimSpace(string(page)) != want {
			err = fmt.Errorf("%s: %q", response.Status, page)
		}
		return err
	}
}

// resolves asks the cluster's DNS. Like the C library, it waits five seconds and tries twice.
func (dial dialFunc) resolves(name, want string) func() error {
	ask := func() error {
		conn, err := dial(context.Background(), "udp", clusterDNS+":53")
		if err != nil {
			return err
		}
		defer conn.Close() //nolint:errcheck // it holds nothing back
		reply, _, err := (&dns.Client{Timeout: 5 * time.Second}).ExchangeWithConn(new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), &dns.Conn{Conn: conn})
		if err == nil && (len(reply.Answer) == 0 || dns.Field(reply.Answer[0], 1) != want) {
			err = fmt.Errorf("%s %v", dns.RcodeToString[reply.Rcode], reply.Answer)
		}
		return err
	}
	return func() error {
		if ask() == nil {
			return nil
		}
		return ask()
	}
}

// writer makes ConfigMaps through whichever server takes them, and remembers those that were acknowledged.
type writer struct {
	servers      []*testhost.Host
	tried        int
	acknowledged []string
}

// request gives up only if no server has taken the write in all of a test's patience.
func (w *writer) request() func() error {
	var creates []func(context.Context, *corev1.ConfigMap, metav1.CreateOptions) (*corev1.ConfigMap, error)
	for _, server := range w.servers {
		creates = append(creates, server.Admin().CoreV1().ConfigMaps("default").Create)
	}
	return func() (err error) {
		for deadline := time.Now().Add(testhost.Patience()); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			w.tried++
			name := fmt.Sprint("write-", w.tried)
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
			_, err = creates[w.tried%len(creates)](ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			cancel()
			if err == nil {
				w.acknowledged = append(w.acknowledged, name)
				break
			}
		}
		return err
	}
}

// check is for when the traffic has stopped.
func (w *writer) check(t *testing.T) {
	t.Helper()
	t.Logf("%d of %d writes were acknowledged", len(w.acknowledged), w.tried)
	for i, server := range w.servers {
		stored := server.In(t).Kubectl("get", "configmaps", "-o", "name")
		for _, name := range w.acknowledged {
			if !strings.Contains(stored, "configmap/"+name+"\n") {
				t.Errorf("server-%d lacks %s", i+1, name)
			}
		}
	}
}
