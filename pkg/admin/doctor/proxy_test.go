package doctor

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestProxy(t *testing.T) {
	const url, lan = "http://me:hunter2@proxy.example:3128", "192.168.1.0/24"
	env := func(pairs ...string) func(*machine) {
		return func(m *machine) {
			for i := 0; i < len(pairs); i += 2 {
				m.env[pairs[i]] = pairs[i+1]
			}
		}
	}
	expect(t, checkProxy, []outcome{
		{"none", nil, OK, "no proxy"},
		{"fit", env("https_proxy", url, "NO_PROXY", lan), OK, "10.42.0.0/16,10.43.0.0/16,.cluster.local,.svc"},
		{"no scheme", env("HTTPS_PROXY", "proxy.example:3128", "no_proxy", lan), OK, ""},
		{"the nodes are not exempt", env("HTTPS_PROXY", url), Warning, lan},
		{"the same on an agent", func(m *machine) { env("HTTPS_PROXY", url)(m); m.role = Agent }, OK, ""},
		{"etcd is not exempt", func(m *machine) {
			env("HTTPS_PROXY", url, "NO_PROXY", lan)(m)
			m.Datastore.Endpoints = []string{"https://etcd.example:2379"}
		}, Warning, "add etcd.example"},
		{"only HTTP", env("HTTP_PROXY", url), Warning, "HTTPS_PROXY"},
		{"two values", env("HTTPS_PROXY", url, "https_proxy", "other:80", "NO_PROXY", "*"), Warning, "differ"},
		{"a slash in the password", env("HTTPS_PROXY", "http://me:a/b@proxy.example", "NO_PROXY", "*"), Failed, "percent-encoded"},
	})
}

func keepsPassword(t *testing.T, m *machine, before, after string) {
	m.env["HTTPS_PROXY"] = before + "hunter2" + after
	if found := fmt.Sprint(checkProxy(m.facts)); strings.Contains(found, "hunter2") {
		t.Errorf("%q gives %s", m.env["HTTPS_PROXY"], found)
	}
}

func TestNoPasswordIsPrinted(t *testing.T) {
	m, random := newMachine(t), rand.New(rand.NewPCG(3, 4))
	pieces := []string{"http://", "me", ":", "@", "/", "#", "?", "%", " ", "proxy.example", "3128"}
	some := func() (text string) {
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 1000 {
		keepsPassword(t, m, some(), some())
	}
}

func FuzzProxy(f *testing.F) {
	f.Add("http://me:", "@proxy.example:3128")
	f.Fuzz(func(t *testing.T, before, after string) { keepsPassword(t, newMachine(t), before, after) })
}
