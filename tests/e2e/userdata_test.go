package e2e

import (
	"strings"
	"testing"

	"appliance/tests/testhost"
)

// The rest is tested in pkg/admin/userdata, which has none of upstream's checks.
func TestUserdata(t *testing.T) {
	h := testhost.New(t)
	spec := "os: rocky\nrole: server\nbinary: {url: 'https://example.com/appliance', sha256: " + strings.Repeat("a", 64) + "}\n"
	h.Write("/tmp/good.yaml", spec+"config: {feature-gates: MemoryQoS=true}\nkubelet-config: {maxPods: 250}\n")
	contains(t, h.Run("sh", "-c", "appliance userdata --spec - </tmp/good.yaml"), "#cloud-config\n", "maxPods: 250")
	contains(t, h.Run("sh", "-c", "appliance userdata --spec /tmp/good.yaml --gzip | gunzip"), "#cloud-config\n")

	h.Write("/tmp/bad.yaml", spec+"config: {feature-gates: NoSuchGate=true}\nkubelet-config: {maxPod: 250}\n")
	refused := h.Try("appliance", "userdata", "--spec", "/tmp/bad.yaml")
	contains(t, refused.Stderr, "bad.yaml:4: feature-gates:", "bad.yaml:5: kubelet-config:")
	if refused.Stdout != "" {
		t.Errorf("it printed %q", refused.Stdout)
	}
}

func TestConfigCheckReadsTheTokens(t *testing.T) {
	h := testhost.New(t)
	h.Write("/tmp/token", "short\n")
	refusal(t, h, "appliance config check --token-file /tmp/token", "/tmp/token: ")
	refusal(t, h, "appliance config check --server-token-file /tmp/token", "/tmp/token: ")
	h.Write("/tmp/token", "\ufeffa-token-that-is-long-enough\r\n")
	h.Run("appliance", "config", "check", "--token-file", "/tmp/token", "--server-token-file", "/tmp/on-another-machine")
}

func TestConfigCheckReadsTheRegistries(t *testing.T) {
	h := testhost.New(t)
	h.Write("/tmp/registries.yaml", "mirrors:\n  docker.io:\n    rewrite: {'(': b}\n")
	contains(t, h.Try("appliance", "config", "check", "--private-registry", "/tmp/registries.yaml").Stderr, "registries.yaml:3: mirrors.docker.io.rewrite:")
}
