package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"appliance/tests/testhost"
)

func TestStopAndReset(t *testing.T) {
	t.Parallel()
	h := testhost.New(t)
	// etcd has a disk of its own, with more of the user's on it.
	h.Run("sh", "-ec", "mkdir -p /tmp/disk /tmp/volume/inner "+dataDir+"; ln -s /tmp/disk "+dataDir+"/etcd; echo mine >/tmp/disk/notes")
	server := h.Start()
	contains(t, h.Run("appliance", "status", "--wait=control-plane"), "control-plane")
	h.Run("appliance", "status", "--wait")
	refusal(t, h, "appliance status --wait=node", `no component "node"`)
	h.Kubectl("create", "configmap", "old")
	h.Run("appliance", "snapshot", "save")
	h.Write(dataDir+"/replaced/earlier/pki/cluster-ca.key", "key")
	const copies = dataDir + "/snapshots, " + dataDir + "/replaced"

	for _, answer := range []string{"", "n\n", "yesterday\n"} {
		if result := h.Feed(answer, "appliance", "reset"); result.Status != 1 || !strings.Contains(result.Stderr, "keys in "+dataDir) || !strings.Contains(result.Stderr, "stay in "+copies) || !h.Status().Ready {
			t.Fatalf("after %q: %+v", answer, result)
		}
	}
	refusal(t, h, strings.Join(asNobody("appliance", "reset", "--yes"), " "), "use sudo")
	h.Write("/tmp/typo.yaml", "data-dri: /tmp/other")
	refusal(t, h, "appliance reset --yes --config=/tmp/typo.yaml", "nothing was done")
	h.Run("appliance", "reset", "--yes", "--data-dir=/tmp/disk")

	h.Run("appliance", "stop", "--all")
	if status := server.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	refusal(t, h, "appliance status --wait --timeout=1s", "not ready after 1s")
	server = h.Boot()
	h.Kubectl("get", "configmap", "old")

	// A volume is a shared copy of the user's directory, with a mount inside. Others are where no node mounts anything.
	h.Run("sh", "-ec", `cd /tmp; mount --bind --make-shared volume volume; mount -t tmpfs tmpfs volume/inner
		echo mine | tee volume/file volume/inner/file
		mkdir -p /run/appliance/copy `+dataDir+`/pki/bound `+dataDir+`/images
		mount --rbind volume /run/appliance/copy; mount --bind volume `+dataDir+`/pki/bound
		cd `+dataDir+`; ln -s /tmp/volume pki/link; ln -s /tmp/volume audit; touch images/mine.tar`)
	before := files(t, h, "/tmp/volume")
	result := h.Feed(" YES\r\n", "appliance", "reset")
	contains(t, result.Stdout, "kept "+dataDir+"/pki/bound, where something is mounted", "kept in "+dataDir+": etcd, images, pki", "kept copies of the cluster's data and keys in "+copies)
	if result.Status != 0 || server.Wait() != 0 || len(before) != 2 || !maps.Equal(before, files(t, h, "/tmp/volume")) {
		t.Errorf("%+v, and of %v the user has %v", result, before, files(t, h, "/tmp/volume"))
	}
	if left := h.Run("sh", "-c", "ls -d /run/appliance "+testhost.AdminKubeconfig+"; ls /tmp/disk; ip -brief link | grep -v ^lo; true"); left != "notes\n" {
		t.Errorf("left are %s", left)
	}
	h.Run("appliance", "reset", "--yes")

	h.Boot()
	refusal(t, h, "appliance kubectl get configmap old", "not found")
}

func TestResetLeavesANewerFormat(t *testing.T) {
	t.Parallel()
	h := testhost.New(t)
	h.Write(dataDir+"/format", "999\n")
	h.Write(dataDir+"/pki/ca.key", "precious")
	refusal(t, h, "appliance reset --yes", "newer format")
	contains(t, string(h.Read(dataDir+"/pki/ca.key")), "precious")
}

// holdBack keeps a lab's node from starting again, until the result is called.
func holdBack(h *testhost.Host) (release func()) {
	const dropIn = "/etc/appliance/config.yaml.d/held.yaml"
	h.Write(dropIn, "held: back")
	return func() { h.Run("rm", dropIn) }
}

func containersStop(t *testing.T, h *testhost.Host) {
	server := h.Node("server-1")
	others, release := keepsContainers(t, server), holdBack(h)
	h.Run("appliance", "stop", "--all", "--grace=1s")
	h.Until("sh", "-c", "! pgrep --list-name '^(pause|coredns|httpd|containerd-shim)$'")
	release()
	h.AwaitReady()
	awaitPods(t, server, "web", 2, func(p corev1.Pod) bool {
		return isReady(p) && (p.Spec.NodeName == "server-1" || p.Status.ContainerStatuses[0].RestartCount == 1)
	})
	others()
}

func resetLeavesNoTrace(t *testing.T, h *testhost.Host) {
	holdBack(h)
	h.Run("appliance", "reset", "--yes", "--grace=1s", "--config=/dev/null")
	traces := h.Run("sh", "-c", `
		ip -brief link; ip route; ip -6 route; nft list tables; iptables-nft -S; ip6tables-nft -S; cat /proc/mounts
		find /var/lib /var/log /run /etc /sys/fs/cgroup -maxdepth 2 ! -path '/etc/appliance*' ! -path '/var/log/appliance*' ! -path '/var/lib/appliance/images'`)
	for line := range strings.Lines(strings.ReplaceAll(traces, dataDir+"\n", "")) {
		if slices.ContainsFunc([]string{"veth", "flannel", "10.42.", "10.43.", "fd00:42:", "fd00:43:", "kube", "cni", "APPLIANCE", "ip appliance", "ip6 appliance", "/run/appliance", dataDir + "/", "log/pods"},
			func(trace string) bool { return strings.Contains(line, trace) }) {
			t.Errorf("left: %s", line)
		}
	}
}
