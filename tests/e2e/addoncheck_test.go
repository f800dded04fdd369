package e2e

import (
	"fmt"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

func TestAddonCheckKeepsItsLimits(t *testing.T) {
	h := testhost.New(t)
	var bundle strings.Builder
	for i := range 33 {
		fmt.Fprintf(&bundle, "---\n%s\n", configMap(fmt.Sprint("part-", i), strings.Repeat("x", 1<<20)))
	}
	h.Write("/tmp/good/bundle.yaml", bundle.String())
	h.Write("/tmp/good/anchors.YML", "\ufeffapiVersion: v1\r\nkind: ConfigMap\r\ndata: {key: &name anchored}\r\nmetadata: {name: *name}\r\n---\r\n# nothing\r\n")
	contains(t, h.Run("appliance", "addon", "check", "/tmp/good"), "part-32", "anchored")

	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\n"
	aliases := head + "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	h.Write("/tmp/bad/aliases.yaml", aliases)
	h.Write("/tmp/bad/deep.yaml", head+"deep: "+strings.Repeat("[", 1000)+strings.Repeat("]", 1000))
	h.Run("truncate", "--size=1T", "/tmp/bad/huge.yaml")
	result := h.Try("appliance", "addon", "check", "/tmp/bad")
	if result.Status != 1 {
		t.Errorf("exit status %d", result.Status)
	}
	contains(t, result.Stderr, "aliases.yaml", "aliases expanded", "deep.yaml", "200 levels", "huge.yaml", "64 MiB")
}
