package pki

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
)

func TestWarningsComeEarly(t *testing.T) {
	s, _ := intermediate(t, func(c *x509.Certificate) { c.NotAfter = firstBoot.AddDate(0, 0, 200) })
	_, err := s.Ensure(ServerLeaves(facts), false, firstBoot)
	must(t, err)
	leaves := len(ServerLeaves(facts))
	for days, want := range map[int]struct {
		count int
		first string
	}{
		-1:  {leaves, "apiserver is not valid until 2030-02-28T23:00:00Z"},
		79:  {0, ""},
		81:  {1, "cluster-ca expires at 2030-09-17T00:00:00Z; replace it with `appliance cert rotate-ca`"},
		270: {1, "cluster-ca expired at"},
		275: {1 + leaves, "cluster-ca expired at"},
	} {
		all, err := s.List(firstBoot.AddDate(0, 0, days))
		must(t, err)
		if got := Warnings(all); len(all) != len(authorities())+leaves || len(got) != want.count || len(got) > 0 && !strings.Contains(got[0], want.first) {
			t.Errorf("after %d days: %q", days, got)
		}
	}
	must(t, os.WriteFile(s.Cert(Admin), nil, 0o644))
	if all, _ := s.List(firstBoot); !strings.Contains(strings.Join(Warnings(all), ""), "admin is damaged") {
		t.Errorf("got %q", Warnings(all))
	}
}

func TestAKubeconfigExpiresWhenItSays(t *testing.T) {
	s, _ := intermediate(t, func(c *x509.Certificate) { c.NotAfter = firstBoot.AddDate(1, 0, 0) })
	_, err := s.Ensure(nil, false, firstBoot)
	must(t, err)
	const year = 365 * 24 * time.Hour
	for _, ttl := range []time.Duration{time.Second, time.Hour, 9 * time.Hour, 720 * time.Hour, 5 * year} {
		text, expires, err := s.IssueKubeconfig(Identity{"ada: #1", []string{"a", "b"}}, ttl, "https://192.0.2.10:6443", firstBoot)
		must(t, err)
		config, err := clientcmd.RESTConfigFromKubeConfig(text)
		must(t, err)
		p, err := tls.X509KeyPair(config.CertData, config.KeyData)
		must(t, err)
		if c := p.Leaf; !expires.Equal(firstBoot.Add(min(ttl, year))) || c.NotAfter.Sub(expires).Abs() > time.Second || c.NotBefore.After(firstBoot) ||
			c.Subject.CommonName != "ada: #1" || !slices.Equal(c.Subject.Organization, []string{"a", "b"}) {
			t.Errorf("for %s it says %s, and has %s from %s to %s", ttl, expires, c.Subject, c.NotBefore, c.NotAfter)
		}
	}
}

func FuzzDescribe(f *testing.F) {
	s := Store(f.TempDir())
	if err := s.createAuthority(ClusterCA); err != nil {
		f.Fatal(err)
	}
	text, _ := os.ReadFile(s.Cert(ClusterCA))
	f.Add(text)
	f.Add(append(text, text[:100]...))
	f.Fuzz(func(t *testing.T, text []byte) {
		must(t, os.WriteFile(s.Cert("any"), text, 0o644))
		if all := Describe("any", KindOwn, s.Cert("any"), firstBoot); len(all) == 0 || all[0].NotAfter.IsZero() && all[0].Warning == "" {
			t.Errorf("got %+v", all)
		}
	})
}
