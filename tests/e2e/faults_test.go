package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"appliance/pkg/lifecycle"
	"appliance/tests/testhost"
)

// stopCleanly checks that SIGTERM ends every component within the time allowed.
func stopCleanly(t *testing.T, h *testhost.Host, server *testhost.Process) {
	t.Helper()
	if status := server.Stop(syscall.SIGTERM); status != 0 || strings.Contains(server.Log(), "did not stop within") {
		t.Errorf("not a clean stop; exit status %d", status)
	}
	contains(t, h.Status().Cause, "stopped on request")
	for line := range strings.Lines(server.Log()) {
		if !strings.HasPrefix(line, "time=") {
			t.Errorf("a line from outside the stream: %s", line)
		}
	}
}

func awaitComponent(h *testhost.Host, server *testhost.Process, name string, state lifecycle.State, detail string) {
	server.Await(fmt.Sprintf("%s to be %s: %s", name, state, detail), func() error {
		report := h.Status()
		if !slices.ContainsFunc(report.Components, func(c lifecycle.Status) bool {
			return c.Name == name && c.State == state && strings.Contains(c.Detail, detail)
		}) {
			return errors.New(report.String())
		}
		return nil
	})
}

func awaitLogFrom(server *testhost.Process, component string) {
	server.Await(component+" to log", func() error {
		if !server.HasLogFrom(component) {
			return errors.New("nothing yet")
		}
		return nil
	})
}

func TestEveryEndKeepsTheDataAndTellsItsCause(t *testing.T) {
	h := testhost.New(t)
	server := h.Boot()
	// One client throughout shows that the CA and the admin's key stay.
	secrets := h.Admin().CoreV1().Secrets("default")
	var written []string

	for _, end := range []struct {
		signal syscall.Signal
		cause  string
	}{
		{syscall.SIGTERM, "stopped on request"},
		{syscall.SIGKILL, "killed, or the machine lost power"},
		{syscall.SIGABRT, "crashed: SIGABRT"},
	} {
		watch, err := secrets.Watch(t.Context(), metav1.ListOptions{})
		testhost.Must(t, err)
		name := end.signal.String()
		_, err = secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"key": name}}, metav1.CreateOptions{})
		testhost.Must(t, err)
		written = append(written, name)

		if end.signal == syscall.SIGTERM {
			stopCleanly(t, h, server)
		} else {
			server.Stop(end.signal)
		}
		watch.Stop()
		contains(t, h.Try("appliance", "status").Stdout, "server is not running: "+end.cause)

		server = h.Boot()
		contains(t, server.Log(), "the last run ended: "+end.cause)
		for _, name := range written {
			secret, err := secrets.Get(t.Context(), name, metav1.GetOptions{})
			testhost.Must(t, err)
			contains(t, string(secret.Data["key"]), name)
		}
	}
}

func TestStopWhileStarting(t *testing.T) {
	h := testhost.New(t)
	// Each of these logs first when it is ready, and so as the next one starts.
	for _, component := range []string{"host", "pki", "etcd", "apiserver", "leader", "scheduler"} {
		server := h.Start()
		awaitLogFrom(server, component)
		stopCleanly(t, h, server)
	}
	h.Boot()
}

func TestKillDuringFirstBoot(t *testing.T) {
	killAndBoot := func(name string, reach func(*testhost.Host, *testhost.Process)) {
		t.Run(name, func(t *testing.T) {
			h := testhost.New(t)
			server := h.Start()
			reach(h, server)
			server.Stop(syscall.SIGKILL)
			h.Boot()
			awaitUnschedulable(t, h, "kube-system", "k8s-app=kube-dns", 2)
		})
	}
	for _, path := range []string{"", "pki", "pki/cluster-ca.key", "pki/apiserver.key", "etcd/member", "etcd/member/snap/db", "etcd/member/wal"} {
		killAndBoot("at file /"+path, func(h *testhost.Host, server *testhost.Process) {
			server.Await(path, func() error {
				_, err := os.Stat(h.Path(dataDir + "/" + path))
				return err
			})
		})
	}
	for _, component := range []string{"apiserver", "bootstrap-addons", "controller-manager"} {
		killAndBoot("at log from "+component, func(_ *testhost.Host, server *testhost.Process) { awaitLogFrom(server, component) })
	}
}

func TestLostLeaseStopsTheControllersAndNothingElse(t *testing.T) {
	h := testhost.New(t)
	server := h.Boot()
	h.Kubectl("patch", "lease", "appliance-leader", "-n", "kube-system", "-p", `{"spec":{"holderIdentity":"rival","leaseDurationSeconds":3600}}`)
	awaitComponent(h, server, "leader", lifecycle.Ready, "rival leads")
	awaitComponent(h, server, "controller-manager", lifecycle.Ready, "standing by")
	awaitComponent(h, server, "scheduler", lifecycle.Ready, "standing by")

	h.Kubectl("create", "deployment", "web", "--image=web")
	if got := h.Kubectl("get", "replicasets", "-o", "name"); got != "" {
		t.Errorf("a controller made %s without the lease", got)
	}
	h.Kubectl("delete", "lease", "appliance-leader", "-n", "kube-system")
	awaitUnschedulable(t, h, "default", "app=web", 1)
	awaitComponent(h, server, "leader", lifecycle.Ready, "this server leads")
	stopCleanly(t, h, server)
}

// deadWebhook refuses every write of a Service or a Deployment.
const deadWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: dead}
webhooks:
  - name: dead.example.com
    clientConfig: {url: "https://127.0.0.1:1/"}
    rules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services, deployments]}]
    sideEffects: None
    admissionReviewVersions: [v1]
`

func TestWaitsExplainThemselvesAndOursHaveADeadline(t *testing.T) {
	h := testhost.New(t)
	server := h.Boot()
	h.Write("/tmp/webhook.yaml", deadWebhook)
	h.Kubectl("apply", "-f", "/tmp/webhook.yaml")

	// Addons that are in place need no write, so the webhook is in nobody's way.
	stopCleanly(t, h, server)
	server = h.Boot()

	// An ordinary addon that is refused waits, and the control plane is online.
	h.Kubectl("delete", "deployment", "coredns", "-n", "kube-system")
	stopCleanly(t, h, server)
	server = h.Start()
	awaitComponent(h, server, "addons", lifecycle.Starting, `Deployment coredns in coredns.yaml: Internal error occurred: failed calling webhook "dead.example.com"`)
	awaitComponent(h, server, "control-plane", lifecycle.Ready, "")

	// A bootstrap addon that is refused holds the barrier until the deadline.
	h.Kubectl("delete", "service", "kube-dns", "-n", "kube-system")
	stopCleanly(t, h, server)
	server = h.Start("--startup-timeout=30s")
	awaitComponent(h, server, "bootstrap-addons", lifecycle.Starting, "dead.example.com")
	awaitComponent(h, server, "leader", lifecycle.Pending, "waiting for bootstrap-addons")
	if status := server.Wait(); status != 1 {
		t.Errorf("exit status %d", status)
	}
	cause := "bootstrap-addons: not ready after 30s: waiting for the bootstrap addons to be accepted"
	contains(t, server.Log(), "appliance: "+cause)
	contains(t, h.Status().Cause, cause, "Service kube-dns", "dead.example.com")

	// The API is up meanwhile, so the way out is open.
	server = h.Start()
	awaitComponent(h, server, "apiserver", lifecycle.Ready, "")
	h.Kubectl("delete", "validatingwebhookconfiguration", "dead")
	awaitComponent(h, server, "addons", lifecycle.Ready, "")
	appliesAddons(t, h)
}

func TestFullDiskEndsWithItsCauseAndLosesNothing(t *testing.T) {
	h := testhost.New(t)
	h.Run("mkdir", dataDir)
	h.Run("mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", dataDir)
	server := h.Boot()
	h.Try("dd", "if=/dev/zero", "of="+dataDir+"/filler", "bs=1M")

	maps := h.Admin().CoreV1().ConfigMaps("default")
	var written []string
	for {
		made, err := maps.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "big-"}, Data: map[string]string{"key": strings.Repeat("x", 500_000)},
		}, metav1.CreateOptions{})
		if err != nil {
			break
		}
		written = append(written, made.Name)
	}
	if status := server.Wait(); status != 1 {
		t.Errorf("exit status %d", status)
	}
	contains(t, h.Status().Cause, "etcd: ", "no space left on device")

	h.Run("rm", dataDir+"/filler")
	h.Boot()
	contains(t, h.Kubectl("get", "configmaps", "-o", "name"), written...)
}
