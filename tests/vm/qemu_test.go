package vm

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"appliance/tests/testhost"
)

const (
	hostAddress = "10.77.0.1"
	imageDir    = "../../.tools/images/vm"
)

// qemu has its guests on a bridge in the suite's own network namespace, which has no way out.
type qemu struct {
	dir     string
	running map[string]*exec.Cmd
}

func number(name string) int { return 11 + slices.Index(names, name) }

// bootGuests starts from the last checkpoint. With none, it returns when blank machines have taken their inventory,
// and may fetch the binary.
func bootGuests(t *testing.T) (machines []machine) {
	if links, err := net.Interfaces(); err != nil || slices.ContainsFunc(links, func(l net.Interface) bool { return l.Flags&net.FlagUp != 0 }) {
		t.Fatalf("the suite needs a new network namespace, as `make test-vm` gives it: %v %v", links, err)
	}
	q := &qemu{dir: t.TempDir(), running: map[string]*exec.Cmd{}}
	command(t, "sh", "-ec", "ip link add lan up type bridge; ip address add "+hostAddress+"/24 dev lan")
	// The guests get no default route.
	dhcp := []string{"dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=", "--user=root", "--group=root", "--no-resolv", "--no-hosts", "--leasefile-ro",
		"--interface=lan", "--bind-interfaces", "--dhcp-range=10.77.0.0,static,infinite", "--dhcp-option=option:router"}
	config := fmt.Sprintf("User debian\nIdentityFile %s/key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n", q.dir)
	for _, name := range names {
		dhcp = append(dhcp, fmt.Sprintf("--dhcp-host=52:54:00:00:00:%[1]d,10.77.0.%[1]d,%s", number(name), name))
		config += fmt.Sprintf("Host %s\nHostName 10.77.0.%d\n", name, number(name))
		machines = append(machines, newMachine(name, filepath.Join(q.dir, "ssh"), q))
	}
	testhost.Must(t, os.WriteFile(machines[0].sshConfig, []byte(config), 0o600))
	server := spawn(t, dhcp...)
	t.Cleanup(func() { kill(server) })
	release := serveBinary(t)

	checkpoint, passed := lastCheckpoint(t)
	if passed > 0 {
		command(t, "cp", "--recursive", "--preserve=mode", "--sparse=always", checkpoint+"/.", q.dir)
	}
	for _, m := range machines {
		if passed == 0 {
			command(t, "./seed.sh", q.dir, m.name, testhost.Binary(), "http://"+hostAddress+"/appliance")
			command(t, "cp", "--sparse=always", imageDir+"/disk", filepath.Join(q.dir, m.name+".disk"))
		}
		command(t, "sh", "-ec", `ip tuntap add "$0" mode tap; ip link set "$0" up master lan`, m.name)
		q.powerOn(t, m.name)
		t.Cleanup(func() {
			if m.cutPower(t); t.Failed() {
				t.Log(command(t, "tail", "--lines=30", filepath.Join(q.dir, m.name+".console")))
			}
		})
	}
	for _, m := range machines {
		if passed > 0 {
			m.Until(t, "true")
			continue
		}
		m.Until(t, "journalctl --unit=appliance-setup | grep 'download of binary.url failed'")
		m.Feed(t, "sh >"+earlierSelf, inventory)
	}
	release()
	return machines
}

// serveBinary refuses until its result is called, and then breaks off the first download.
func serveBinary(t *testing.T) (release func()) {
	listener, err := net.Listen("tcp", hostAddress+":80")
	testhost.Must(t, err)
	var released, brokenOff atomic.Bool
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !released.Load():
			http.Error(w, "not yet", http.StatusServiceUnavailable)
		case !brokenOff.Swap(true):
			_, _ = w.Write([]byte("\x7fELF")) // the guest tells
		default:
			http.ServeFile(w, r, testhost.Binary())
		}
	})}
	go func() { _ = server.Serve(listener) }() // ends with Close
	t.Cleanup(func() { testhost.Must(t, server.Close()) })
	return func() { released.Store(true) }
}

func (q *qemu) powerOn(t *testing.T, name string) {
	at := filepath.Join(q.dir, name)
	q.running[name] = spawn(t, "../../scripts/qemu.sh", imageDir, "-smp", "2", "-m", "3G", "-device", "virtio-rng-pci",
		"-drive", "file="+at+".disk,format=raw,if=virtio", "-drive", "file="+at+".iso,format=raw,if=virtio,readonly=on",
		"-nic", fmt.Sprintf("tap,ifname=%s,script=no,downscript=no,model=virtio-net-pci,mac=52:54:00:00:00:%d", name, number(name)),
		"-serial", "file:"+at+".console")
}

// powerOff loses all that the guest has not written to its disk.
func (q *qemu) powerOff(_ *testing.T, name string) { kill(q.running[name]) }

func spawn(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	c := exec.Command(args[0], args[1:]...)
	c.Stderr, c.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testhost.Must(t, c.Start())
	return c
}

// kill may be repeated.
func kill(c *exec.Cmd) { _, _ = c.Process.Kill(), c.Wait() }
