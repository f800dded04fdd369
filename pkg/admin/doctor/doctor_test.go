package doctor

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"appliance/pkg/base/datadir"
	"appliance/pkg/config"
	"appliance/pkg/process/lifecycle"
	"appliance/pkg/process/status"
)

var (
	prefix = netip.MustParsePrefix
	addr   = netip.MustParseAddr
)

// machine is made up, and fit until a test changes it.
type machine struct {
	facts
	files fstest.MapFS
	env   map[string]string
	disk  disk
}

func newMachine(t *testing.T) *machine {
	m := &machine{files: fstest.MapFS{}, env: map[string]string{}, disk: disk{dir: "/var/lib", size: 100 << 30, free: 50 << 30, inodes: 1000, freeInodes: 900}}
	fine := func() error { return nil }
	m.facts = facts{
		Options:   Options{Dir: datadir.Dir(t.TempDir()), Config: config.Config{Network: config.Default().Network}},
		roleState: roleState{role: Server},
		root:      m.files, isRoot: true, getenv: func(name string) string { return m.env[name] },
		now: time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC), synchronized: true,
		net: network{
			address: addr("192.168.1.10"),
			links:   []link{{"eth0", 1500, []netip.Prefix{prefix("192.168.1.10/24")}}},
			routes:  []route{{to: prefix("0.0.0.0/0"), link: "eth0", gateway: addr("192.168.1.1")}, {to: prefix("192.168.1.0/24"), link: "eth0"}},
		},
		preflight: preflight{fine, fine, fine, fine},
		statDisk:  func(string) (disk, error) { return m.disk, nil },
		timeSyncs: func(string) ([]time.Duration, error) { return []time.Duration{time.Millisecond}, nil },
	}
	for _, path := range []string{"/proc/self/ns/net", "/proc/self/ns/pid", "/proc/self/ns/ipc", "/proc/self/ns/uts", "/sys/fs/cgroup/cgroup.controllers"} {
		m.write(path, "")
	}
	m.write("/proc/sys/kernel/osrelease", "6.8.0-45-generic\n")
	m.write("/etc/resolv.conf", "nameserver 192.168.1.1\n")
	m.write("/boot/config-6.8.0-45-generic", kernelConfig)
	return m
}

func (m *machine) write(path, text string) { m.files[path[1:]] = &fstest.MapFile{Data: []byte(text)} }

func (m *machine) remove(path string) { delete(m.files, path[1:]) }

func (m *machine) addLink(name string, mtu int, address string) {
	m.net.links = append(m.net.links, link{name, mtu, []netip.Prefix{prefix(address)}})
}

func (m *machine) addRoute(r route) { m.net.routes = append(m.net.routes, r) }

type outcome struct {
	name   string
	change func(*machine)
	// level is that of the check's only finding, whose detail or remedy has says.
	level Level
	says  string
}

func expect(t *testing.T, check func(facts) []Finding, outcomes []outcome) {
	for _, o := range outcomes {
		t.Run(o.name, func(t *testing.T) {
			m := newMachine(t)
			if o.change != nil {
				o.change(m)
			}
			wantOne(t, check(m.facts), o.level, o.says)
		})
	}
}

func wantOne(t *testing.T, found []Finding, level Level, says ...string) {
	t.Helper()
	if len(found) != 1 || found[0].Level != level {
		t.Fatalf("want one finding that is %s, got %+v", level, found)
	}
	f := found[0]
	for _, part := range says {
		if !strings.Contains(f.Detail+"\n"+f.Remedy, part) {
			t.Errorf("%+v lacks %q", f, part)
		}
	}
	if (level == Warning || level == Failed) && f.Remedy == "" {
		t.Errorf("%+v has no remedy", f)
	}
}

func notRoot(m *machine) { m.isRoot = false }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAFailureMakesItUnfit(t *testing.T) {
	m := newMachine(t)
	m.hasNoNode, m.synchronized, m.isRoot = true, false, false
	if report := m.examine(); !report.Fit || !strings.Contains(report.String(), "remedy: run a time service") {
		t.Errorf("with a warning and skipped checks:\n%s", report)
	}
	m.Errors = errors.New("config.yaml:1: \x1b[2J\tunknown key")
	report := m.examine()
	if text := report.String(); report.Fit || strings.Contains(text, "\x1b") || !strings.Contains(text, "leftovers") {
		t.Errorf("with a mistake:\n%s", text)
	}
}

func TestConfig(t *testing.T) {
	denied := errors.New("config.yaml: permission denied; run as a user who may read it")
	expect(t, checkConfig, []outcome{
		{"valid", nil, OK, "valid"},
		{"two mistakes", func(m *machine) { m.Errors = errors.Join(errors.New("a:1: x"), errors.New("a:2: y")) }, Failed, "a:1: x\na:2: y"},
		{"root's file", func(m *machine) { m.isRoot, m.Errors = false, denied }, Skipped, "sudo"},
		{"a server with join", func(m *machine) { m.Join = "https://a:6443" }, OK, "is valid"},
		{"a newer format", func(m *machine) { must(t, os.WriteFile(string(m.Dir)+"/format", []byte("99\n"), 0o644)) }, Failed, "newer format"},
	})
}

func TestRoleState(t *testing.T) {
	running := func(role string, components ...string) status.Report {
		report := status.Report{Running: true, Run: &status.Run{Role: role, PID: 7}}
		for _, name := range components {
			report.Components = append(report.Components, lifecycle.Status{Name: name})
		}
		return report
	}
	for name, test := range map[string]struct {
		file, text, join string
		report           status.Report
		err              error
		want             roleState
	}{
		"new":                  {want: roleState{role: Server}},
		"new, with join":       {join: "a", want: roleState{role: Agent}},
		"joined":               {file: "membership.json", want: roleState{role: Agent}},
		"a server's with join": {file: "etcd.created", join: "a", want: roleState{role: Server}},
		"running with no node": {report: running("server", "etcd"), want: roleState{role: Server, hasNoNode: true, pid: 7}},
		"running, not joined":  {report: running("agent", "kubelet"), want: roleState{role: Agent, pid: 7}},
		"may not ask":          {err: fs.ErrPermission, want: roleState{role: Server, mayRun: fs.ErrPermission}},
		"may not ask, but it has ended": {
			file: "last-run.json", text: `{"started": "2027-01-01T00:00:00Z", "ended": "2027-01-02T00:00:00Z"}`, err: fs.ErrPermission,
			want: roleState{role: Server, lastStart: time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)},
		},
	} {
		dir := t.TempDir()
		if test.file != "" {
			must(t, os.WriteFile(dir+"/"+test.file, []byte(test.text), 0o644))
		}
		if got := findRoleState(Options{Dir: datadir.Dir(dir), Config: config.Config{Join: test.join}}, test.report, test.err); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestClock(t *testing.T) {
	expect(t, checkClock, []outcome{
		{"right", nil, OK, ""},
		{"left alone", func(m *machine) { m.synchronized = false }, Warning, "timedatectl"},
		{"no battery", func(m *machine) { m.now = time.Unix(0, 0) }, Failed, "1970"},
		{"set back", func(m *machine) { m.lastStart = m.now.AddDate(0, 1, 0) }, Failed, "last start"},
	})
}

func TestResolvConf(t *testing.T) {
	servers := func(all ...string) func(*machine) {
		return func(m *machine) { m.write("/etc/resolv.conf", "nameserver "+strings.Join(all, "\nnameserver ")) }
	}
	expect(t, checkResolvConf, []outcome{
		{"plain", nil, OK, "192.168.1.1, from /etc/resolv.conf"},
		{"behind a stub", func(m *machine) {
			servers("127.0.0.53")(m)
			m.write("/run/systemd/resolve/resolv.conf", "nameserver 192.168.1.2\n")
		}, OK, "192.168.1.2, from /run/systemd"},
		{"beside the cluster's", servers("10.43.0.254", "192.168.1.1"), OK, "to 192.168.1.1,"},
		{"only a stub", servers("127.0.0.53"), Warning, "no name server"},
		{"a stub first", servers("127.0.0.1", "192.168.1.1"), Warning, "the pod itself"},
		{"too many", servers("192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"), Warning, "first 3"},
		{"in a range", servers("10.42.0.1"), Warning, "hide"},
		{"only IPv6", servers("2001:db8::1"), Warning, "only IPv6"},
	})
}

func TestLeftovers(t *testing.T) {
	file := func(path string) func(*machine) { return func(m *machine) { m.write(path, "") } }
	nodeThings := func(m *machine) {
		m.addLink("flannel.1", 1450, "10.42.0.0/32")
		m.write("/var/lib/kubelet/pods/uid/etc-hosts", "")
		m.load(t, "nft", `{"nftables": [{"table": {"family": "ip", "name": "kube-proxy"}}]}`)
	}
	expect(t, checkLeftovers, []outcome{
		{"none", nil, OK, ""},
		{"our own", func(m *machine) { nodeThings(m); m.write(ownCNIFile, "") }, OK, ""},
		{"k3s", file("/var/lib/rancher/k3s/data/x"), Warning, "k3s-uninstall.sh"},
		{"k3s beside our node", func(m *machine) { m.write("/etc/rancher/k3s/x", ""); m.write(ownCNIFile, "") }, Warning, "by hand"},
		{"kubeadm", file("/etc/kubernetes/kubelet.conf"), Warning, "kubeadm reset"},
		{"a CNI that wins", file("/etc/cni/net.d/05-cilium.conflist"), Failed, "sorts before"},
		{"a CNI that loses", file("/etc/cni/net.d/87-podman.conflist"), Warning, "87-podman"},
		{"no CNI's file", file("/etc/cni/net.d/05-cilium.conflist.bak"), OK, ""},
		{"a bridge", func(m *machine) { m.addLink("cni0", 1450, "10.42.0.1/24") }, Warning, "ip link delete cni0"},
		{"iptables' chains", func(m *machine) {
			m.load(t, "iptables-legacy-save", "# Generated\n*nat\n:KUBE-SERVICES - [0:0]\nCOMMIT\n")
		}, Warning, "table nat"},
		{"not root", notRoot, Skipped, "sudo"},
	})
	m := newMachine(t)
	nodeThings(m)
	if found := checkLeftovers(m.facts); len(found) != 3 || slices.ContainsFunc(found, func(f Finding) bool { return f.Level != Warning }) {
		t.Errorf("another's link, table and pods: %+v", found)
	}
}
