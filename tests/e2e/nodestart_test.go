package e2e

import (
	"strings"
	"testing"

	"appliance/tests/testhost"
)

// The node starts as a control plane alone, so this is also the way of a data
// directory that has never had a node. It then has no link but loopback.
func TestNodeStarts(t *testing.T) {
	h := testhost.NewLab(t, "disable-agent: true")
	h.Kubectl("create", "configmap", "kept")
	t.Run("bad starts", func(t *testing.T) { badNodeStarts(t, h.In(t)) })

	h.Run("ip", "link", "delete", "eth0")
	// A lab's node can't change the machine's own.
	const instances = "/proc/sys/fs/inotify/max_user_instances"
	h.Run("sh", "-ec", "echo 128 >/run/instances; mount --bind /run/instances "+instances)

	// Each is the first sign of a step of the first boot, and the kill lands in it.
	// The shell is the node's, which leaves no time for the step to end.
	h.Write("/etc/appliance/config.yaml", "schedulable: true")
	h.Run("timeout", "300", "sh", "-c", `
		end() { until pkill -$1 -f '^appliance server'; do sleep 0.01; done; }
		await() { until ls -d $1 >/dev/null 2>&1; do sleep 0.002; done; }
		end TERM
		cd /var/lib/appliance
		for sign in 'bin/*' 'containerd/*bolt/meta.db' 'containerd/*content/blobs' 'containerd/*snapshotter*/snapshots/*/fs/bin/c*' \
			'/etc/cni/net.d/*' '/var/lib/kubelet/pods/*' '/run/appliance/containerd/*task/k8s.io/*/init.pid'; do
			await "$sign"
			end KILL
		done`)
	h.AwaitReady()
	contains(t, h.Run("cat", instances), "8192")
	h.Kubectl("get", "configmap", "kept")
	apply(t, h, webManifest)
	contains(t, h.Until(inPod("deployment/web", wget("web")...)...), "web-")

	contains(t, h.Kubectl("get", "nodes", "-o", "wide"), "10.44.0.1")

	t.Run("a new address", func(t *testing.T) {
		h := h.In(t)
		h.AddLink("eth1", "192.0.2.10/24")
		awaitNodeAt(t, h, "server-1", "192.0.2.10")
		h.AwaitReady()
		contains(t, h.Until(inPod("deployment/web", "/tools/appliance", "kubectl", "auth", "whoami")...), "system:serviceaccount")
	})

	t.Run("a stop while it starts", func(t *testing.T) {
		h := h.In(t)
		h.Kubectl("--namespace=kube-system", "rollout", "status", "deployment/coredns", "--timeout=3m")
		awaitPods(t, h, "web", 2, isReady)
		kept := keepsContainers(t, h)
		h.Signal("KILL")
		for _, component := range []string{"payload", "containerd", "registration", "service-proxy"} {
			// The lab's own commands take longer than these steps do.
			logged := len(h.Log())
			h.Run("timeout", "300", "sh", "-c", `
				since=$(wc -l </var/log/appliance.log)
				until tail -n +$((since + 1)) /var/log/appliance.log | grep -q "ready.* component=$0"; do sleep 0.002; done
				pkill -f '^appliance server'
				until tail -n +$((since + 1)) /var/log/appliance.log | grep -q '^init: '; do sleep 0.01; done`, component)
			if log := h.Log()[logged:]; !strings.Contains(log, "ended: exit status 0") || strings.Contains(log, "did not stop") {
				t.Errorf("stopped after %s:\n%s", component, log)
			}
		}
		h.AwaitReady()
		kept()
	})

	t.Run("the kubelet's own exit leaves its cause", func(t *testing.T) {
		h := h.In(t)
		h.Run("sh", "-ec", "echo 0 >/proc/sys/vm/overcommit_memory; mount -o remount,bind,ro /proc/sys/vm/overcommit_memory")
		h.Signal("TERM")
		h.Until("grep", "the last run ended: kubelet: Failed to start ContainerManager.*overcommit_memory", "/var/log/appliance.log")
	})
}

// Each of these has mounts and a network of its own, beside the node's server.
func badNodeStarts(t *testing.T, h *testhost.Host) {
	const hideMemory = `
		if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
			echo cpu pids >/tmp/controllers; mount --bind /tmp/controllers /sys/fs/cgroup/cgroup.controllers
		else umount /sys/fs/cgroup/memory; fi`
	for name, test := range map[string]struct {
		setup string
		want  []string
	}{
		"no nft":            {"PATH=/usr/local/bin:/usr/bin", []string{"nft is not on the PATH", "install the package nftables"}},
		"no /etc/protocols": {"mount --bind /dev/null /etc/protocols", []string{"/etc/protocols is missing", "netbase"}},
		"a broken nft":      {"mount --bind /bin/false $(command -v nft)", []string{"nft doesn't work", "1.0.1 or later"}},
		"no memory cgroup":  {hideMemory, []string{"cgroup controller memory is missing", "cgroup_enable=memory"}},
		"all of it at once": {hideMemory + "; PATH=/usr/local/bin", []string{"nft is not", "mount is not", "umount is not", "memory is missing"}},
		"a noexec disk":     {"mkdir -p /tmp/data; mount -t tmpfs -o noexec tmpfs /tmp/data", []string{"can't be run", "without noexec"}},
		"the kubelet's port": {
			`ip link set lo up; /tmp/busybox httpd -p 10250; trap "pkill -f '^/tmp/busybox httpd'" EXIT`,
			[]string{"port 10250, needed for the kubelet, is taken"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := h.In(t)
			h.Write("/tmp/busybox", string(testhost.Busybox(t, testhost.Image).Content))
			h.Run("chmod", "+x", "/tmp/busybox")
			result := h.Try("timeout", "60", "unshare", "--mount", "--net", "sh", "-ec",
				test.setup+"\nappliance server --disable-agent=false --data-dir=/tmp/data --write-kubeconfig=/tmp/data/admin")
			if result.Status != 1 {
				t.Errorf("exit status %d", result.Status)
			}
			contains(t, result.Stderr, test.want...)
		})
	}
}
