package upstream

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

//go:embed testdata/chart
var chart embed.FS

// TestClients uses a kubectl and a helm that others have built.
func TestClients(t *testing.T) {
	const image = "example.test/agnhost:1"
	c := newCluster(t)
	c.serveImages(t, []string{image})
	files, err := fs.Sub(chart, "testdata")
	testhost.Must(t, err)
	testhost.Must(t, os.CopyFS(c.client.Path("/tmp"), files))
	program := func(tool string) func(string) []string {
		path := install(c.client, tool)
		return func(words string) []string {
			return append([]string{path, "--kubeconfig=" + kubeconfig}, strings.Fields(words)...)
		}
	}
	kubectl, helm := program("kubectl"), program("helm")
	prints := func(command []string, want string) {
		t.Helper()
		testhost.Eventually(t, fmt.Sprintf("%q to print %q", command, want), func() error {
			if got := c.client.Try(command...); !strings.Contains(got.Stdout+got.Stderr, want) {
				return fmt.Errorf("%+v", got)
			}
			return nil
		})
	}
	t.Log(c.client.Run(kubectl("version")...), c.client.Run(helm("version")...))

	// The webhook refuses ConfigMaps with this entry.
	forbidden := kubectl("create configmap tried --dry-run=server --from-literal=webhook-e2e-test=webhook-disallow")
	wait := fmt.Sprint(" --wait --timeout=", testhost.Patience())
	c.client.Run(helm("install guard /tmp/chart --set=image=" + image + wait)...)
	prints(kubectl("get note first -o jsonpath={.spec.text}"), "one")
	prints(forbidden, "unwanted key and value")

	c.client.Run(helm("upgrade guard /tmp/chart --reuse-values --set=text=two,path=/mutating-configmaps,kind=Mutating" + wait)...)
	prints(kubectl("get note first -o jsonpath={.spec.text}"), "two")
	prints(forbidden, "configmap/tried created")
	prints(kubectl("create configmap tried --dry-run=server -o yaml --from-literal=mutation-start=yes"), "mutation-stage-1")

	c.client.Run(helm("rollback guard 1" + wait)...)
	prints(kubectl("get note first -o jsonpath={.spec.text}"), "one")
	prints(forbidden, "unwanted key and value")
	prints(kubectl("explain note.spec.text"), "What it says")
	prints(kubectl("exec deployment/guard -- env"), "TEXT=one")
	prints(kubectl("top pods"), "guard-")

	c.client.Run(helm("uninstall guard" + wait)...)
	prints(forbidden, "configmap/tried created")
	prints(kubectl("get notes,pods"), "No resources found")
}
