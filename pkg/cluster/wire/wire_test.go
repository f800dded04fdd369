package wire

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"appliance/pkg/pki"
)

func store(t *testing.T, now time.Time) pki.Store {
	s := pki.Store(t.TempDir())
	if _, err := s.Ensure(pki.ServerLeaves(pki.ServerFacts{NodeName: "box", ClusterDomain: "cluster.local"})[1:], false, now); err != nil {
		t.Fatal(err)
	}
	return s
}

// talk returns what the server end has received.
func talk(t *testing.T, caller, answerer Endpoint) (string, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close() //nolint:errcheck // a test's
	go func() {
		if raw, err := net.Dial("tcp", port.Addr().String()); err == nil {
			if conn, err := Call(t.Context(), caller, raw, time.Minute, "hello"); err == nil {
				_, _ = io.WriteString(conn, "and more")
				_ = conn.Conn.Close()
			}
		}
	}()
	raw, err := port.Accept()
	if err != nil {
		t.Fatal(err)
	}
	conn, message, err := Answer[string](t.Context(), answerer, raw, time.Minute)
	if err != nil {
		return "", err
	}
	rest, _ := io.ReadAll(conn)
	return message + " " + string(rest), conn.Close()
}

func TestBothEndsAreVerified(t *testing.T) {
	endpoint := Endpoint{Protocol: "test/1", PKI: store(t, time.Now()), Own: pki.EtcdPeer, CA: pki.EtcdCA, Admits: func(*x509.Certificate) error { return nil }}
	with := func(change func(*Endpoint)) Endpoint {
		changed := endpoint
		change(&changed)
		return changed
	}
	expired := with(func(d *Endpoint) { d.PKI = store(t, time.Now().AddDate(-3, 0, 0)) })
	anyClock := with(func(d *Endpoint) { d.PKI, d.AnyClock = expired.PKI, true })
	for _, ends := range [][2]Endpoint{{endpoint, endpoint}, {anyClock, anyClock}} {
		if got, err := talk(t, ends[0], ends[1]); got != "hello and more" || err != nil {
			t.Errorf("%q, %v", got, err)
		}
	}
	for name, other := range map[string]Endpoint{
		"another CA":       with(func(d *Endpoint) { d.Own = pki.Admin }),
		"another use":      with(func(d *Endpoint) { d.Own = pki.EtcdServer }),
		"another protocol": with(func(d *Endpoint) { d.Protocol = "other/1" }),
		"not admitted":     with(func(d *Endpoint) { d.Admits = func(*x509.Certificate) error { return errors.New("no") } }),
		"another cluster":  anyClock,
	} {
		if _, err := talk(t, other, endpoint); err == nil {
			t.Errorf("%s may call", name)
		}
		if _, err := talk(t, endpoint, other); err == nil && name != "another use" {
			t.Errorf("%s may answer", name)
		}
	}
	if _, err := talk(t, anyClock, expired); err == nil {
		t.Error("an expired one may call")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("\"a\"\n")
	f.Add("\"hush\n")
	f.Add(`"` + strings.Repeat("x", MaxMessage) + "\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := decode[string](bufio.NewReader(strings.NewReader(text)))
		if err == nil && !strings.Contains(text[:min(len(text), MaxMessage)], "\n") || strings.Contains(fmt.Sprint(err), "hush") {
			t.Errorf("%.20q, %v", got, err)
		}
	})
}

func TestFirst(t *testing.T) {
	good, _ := net.Pipe()
	refusal := errors.New("refused")
	works := func(context.Context) (net.Conn, error) { return good, nil }
	fails := func(context.Context) (net.Conn, error) { return nil, refusal }
	late, other := net.Pipe()
	hangs := func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return late, nil
	}
	if got, err := First(t.Context(), time.Hour, fails, works, hangs); got != good || err != nil {
		t.Errorf("after a failure: %v", err)
	}
	if got, err := First(t.Context(), time.Millisecond, hangs, works); got != good || err != nil {
		t.Errorf("beside one that hangs: %v", err)
	}
	if _, err := other.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the late one: %v", err)
	}
	if _, err := First(t.Context(), time.Hour, fails, fails); !errors.Is(err, refusal) {
		t.Error(err)
	}
}
