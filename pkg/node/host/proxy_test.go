package host

import (
	"math/rand/v2"
	"net/netip"
	"net/url"
	"os"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"appliance/pkg/config"
)

const exempt = "localhost,127.0.0.0/8,::1,10.42.0.0/16,10.43.0.0/16,.cluster.local,.svc,box,192.168.1.10,fd00::10"

var boxAddresses = []netip.Addr{netip.MustParseAddr("192.168.1.10"), netip.MustParseAddr("fd00::10")}

func noProxyOfBox(user string) string {
	return NoProxy(user, config.Default().Network, "box", boxAddresses)
}

func TestNoProxy(t *testing.T) {
	for user, want := range map[string]string{"": exempt, " a.example, ,localhost": "a.example," + exempt, "a.example,*": "*"} {
		if got := noProxyOfBox(user); got != want {
			t.Errorf("%q: got %q, want %q", user, got, want)
		}
	}
	if got := NoProxy("", config.Network{}, "", []netip.Addr{{}}); got != "localhost,127.0.0.0/8,::1,.svc" {
		t.Errorf("with nothing known: got %q", got)
	}
}

// addsOnlyTheCluster asks Go's own reader of the variable.
func addsOnlyTheCluster(t *testing.T, user string) {
	isProxied := func(noProxy, host string) bool {
		via, _ := (&httpproxy.Config{HTTPSProxy: "proxy.example", NoProxy: noProxy}).ProxyFunc()(&url.URL{Scheme: "https", Host: host})
		return via != nil
	}
	value := noProxyOfBox(user)
	if again := noProxyOfBox(value); again != value {
		t.Errorf("%q becomes %q, and then %q", user, value, again)
	}
	for _, host := range []string{"10.42.3.4", "10.43.0.1:443", "web.default.svc", "web.default.svc.cluster.local", "box:10250", "192.168.1.10", "[fd00::10]"} {
		if isProxied(value, host) {
			t.Errorf("%q sends %s to the proxy", value, host)
		}
	}
	for _, host := range []string{"a.example", "b.a.example", "10.44.0.9", "192.168.1.11"} {
		if isProxied(value, host) != isProxied(user, host) {
			t.Errorf("%q and %q differ on %s", user, value, host)
		}
	}
}

func TestNoProxyAddsOnlyTheCluster(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{",", ",", ",", " ", "a.example", ".", "*", "10.0.0.0/8", "box", ":443", "localhost"}
	for range 500 {
		var user string
		for range random.IntN(8) {
			user += pieces[random.IntN(len(pieces))]
		}
		addsOnlyTheCluster(t, user)
	}
}

func FuzzNoProxy(f *testing.F) {
	f.Add(" a.example,,10.0.0.0/8")
	f.Fuzz(addsOnlyTheCluster)
}

func TestExemptFromProxy(t *testing.T) {
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"} {
		t.Setenv(name, "")
	}
	t.Setenv("NO_PROXY", "a")
	t.Setenv("no_proxy", "b")
	check := func(upper, lower string) {
		t.Helper()
		if err := ExemptFromProxy(config.Default().Network, "box", boxAddresses); err != nil || os.Getenv("NO_PROXY") != upper || os.Getenv("no_proxy") != lower {
			t.Errorf("got %q and %q, %v", os.Getenv("NO_PROXY"), os.Getenv("no_proxy"), err)
		}
	}
	check("a", "b")
	t.Setenv("https_proxy", "proxy.example")
	check("a,b,"+exempt, "a,b,"+exempt)
}
