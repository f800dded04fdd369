// Package testhost runs the built binary where it can neither reach nor change
// the machine that runs the tests.
//
// A host has its own network, with nothing but loopback and no route out, and
// its own hostname. It sees the machine's root read-only, with private /etc,
// /var/lib, /run and /tmp. That holds a control plane. It doesn't hold a
// kubelet, which changes cgroups and global kernel settings: for that, the host
// plays the machine of a lab.
package testhost

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Hostname is every host's name. The capitals are on purpose.
const Hostname = "Edge-Box"

const searchPath = "PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var (
	binary = flag.String("binary", "", "absolute path of the appliance binary to test")
	plain  = flag.String("plain", "", "a build without the race detector, for kubectl and `lab exec`, which start far more often than the rest")

	openPlain = sync.OnceValues(func() (*os.File, error) { return os.Open(*plain) })
)

// setup runs in the new namespaces, then holds them until its input closes. So
// labs are removed even if the test is killed.
const setup = `
mount --make-rprivate /
printf %s "$3" >/proc/sys/kernel/hostname
# Where systemd runs the machine, a lab asks it for its cgroups.
if [ -S /run/systemd/private ]; then
	mkdir -p "$1/systemd/system"
	touch "$1/systemd/private"
	mount --bind /run/systemd/private "$1/systemd/private"
fi
mount -t tmpfs -o mode=0755 tmpfs /run
mkdir /run/bin /run/home /run/state
touch /run/bin/appliance
mount --bind -o ro "$2" /run/bin/appliance
mount --rbind "$1" /run/state
[ ! -d /run/state/systemd ] || ln -s state/systemd /run/systemd
mount -t tmpfs tmpfs /tmp
mount --bind /run/state/var/lib /var/lib
mount --bind /run/state/etc /etc
mount -o remount,bind,ro /
echo ready
trap '' INT
cat
for lab in /var/lib/appliance-lab/*/; do
	[ ! -d "$lab" ] || /run/bin/appliance lab down --name "$(basename "$lab")"
done
`

// Host is one set of namespaces, or a node of a lab in one. It is removed when
// its test ends.
type Host struct {
	t testing.TB
	// holder is the process that holds the namespaces.
	holder int
	// node is the name of a lab's node.
	node string
}

// Binary is the path of the one to test.
func Binary() string { return *binary }

// Require skips a test that was given no binary.
func Require(t testing.TB) {
	t.Helper()
	flag.VisitAll(func(f *flag.Flag) {
		if flag.Lookup("test."+f.Name) != nil {
			t.Fatalf("`go test` would take the suite's flag -%s for its own; rename it", f.Name)
		}
	})
	if *binary == "" {
		t.Skip("needs the built binary and root: run it with `make e2e` or `make bench`")
	}
	if os.Geteuid() != 0 {
		t.Fatal("test hosts need root")
	}
}

// New makes a host.
func New(t testing.TB) *Host {
	t.Helper()
	Require(t)
	state := t.TempDir()
	Must(t, errors.Join(os.MkdirAll(filepath.Join(state, "var/lib"), 0o755), os.Mkdir(filepath.Join(state, "etc"), 0o755)))

	holder := exec.Command("sh", "-ec", setup, "setup", state, *binary, Hostname)
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS}
	holder.Stderr, holder.Env = os.Stderr, []string{searchPath}
	input, err := holder.StdinPipe()
	Must(t, err)
	output, err := holder.StdoutPipe()
	Must(t, err)
	Must(t, holder.Start())
	t.Cleanup(func() { Must(t, errors.Join(input.Close(), holder.Wait())) })
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		t.Fatalf("setting up the host: %v", err)
	}
	return &Host{t: t, holder: holder.Process.Pid}
}

// In returns the same host for use by a subtest.
func (h *Host) In(t testing.TB) *Host { return &Host{t, h.holder, h.node} }

// Path is where the test finds one of the host's files.
func (h *Host) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", h.PID(), path) }

// Read returns one of the host's files.
func (h *Host) Read(path string) []byte {
	h.t.Helper()
	data, err := os.ReadFile(h.Path(path))
	Must(h.t, err)
	return data
}

// Write makes a file on the host, and its directory.
func (h *Host) Write(path, text string) {
	h.t.Helper()
	Must(h.t, os.MkdirAll(filepath.Dir(h.Path(path)), 0o755))
	Must(h.t, os.WriteFile(h.Path(path), []byte(text), 0o644))
}

// Install gives the host one of the machine's programs.
func (h *Host) Install(from, to string) {
	h.t.Helper()
	program, err := os.ReadFile(from)
	Must(h.t, err)
	// A copy is run, as a child of this process may still have the first open for writing.
	h.Write(to+".new", string(program))
	h.Run("install", to+".new", to)
	h.Run("rm", to+".new")
}

func (h *Host) command(args []string) *exec.Cmd {
	tool, files := "appliance", []*os.File(nil)
	if *plain != "" {
		// A descriptor reaches the file from any namespace.
		file, err := openPlain()
		Must(h.t, err)
		tool, files = "/proc/self/fd/3", []*os.File{file}
	}
	if len(args) > 1 && args[0] == "appliance" && args[1] == "kubectl" {
		args = append([]string{tool}, args[1:]...)
	}
	if h.node != "" {
		args = append([]string{tool, "lab", "exec", h.node, "--"}, args...)
	}
	command := exec.Command("nsenter", append([]string{"--target", strconv.Itoa(h.holder), "--net", "--mount", "--uts", "--"}, args...)...)
	command.ExtraFiles = files
	command.Env = []string{searchPath, "HOME=/run/home"}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Try runs a command on the host, with `appliance` on its PATH.
func (h *Host) Try(args ...string) Result {
	h.t.Helper()
	return h.Feed("", args...)
}

// Feed is Try with a standard input.
func (h *Host) Feed(input string, args ...string) Result {
	h.t.Helper()
	var stdout, stderr bytes.Buffer
	command := h.command(args)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		h.t.Fatal(err)
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Run is Try for a command that must succeed. It returns the standard output.
func (h *Host) Run(args ...string) string {
	h.t.Helper()
	result := h.Try(args...)
	if result.Status != 0 {
		h.t.Fatalf("%q: exit status %d\n%s%s", args, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Kubectl runs `appliance kubectl`, which must succeed.
func (h *Host) Kubectl(args ...string) string {
	h.t.Helper()
	return h.Run(append([]string{"appliance", "kubectl"}, args...)...)
}
