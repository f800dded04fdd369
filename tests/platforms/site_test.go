// Package platforms runs the binary right on a guest of another kind: arm64, an old kernel, or one with Docker.
package platforms

import (
	_ "embed"
	"errors"
	"flag"
	"os"
	"os/exec"
	"testing"

	"appliance/tests/testhost"
)

var (
	inGuest = flag.Bool("in-guest", false, "says that the suite may take over this machine")

	//go:embed testdata/site.yaml
	site string
)

var guest testhost.Shell = func(script string) *exec.Cmd { return exec.Command("sh", "-ec", script) }

func takeGuest(t *testing.T) {
	if !*inGuest {
		t.Skip("needs a guest: run it with `make test-arm64`, `test-old-kernel` or `test-image`")
	}
	testhost.Must(t, os.WriteFile("/tmp/busybox.tar", []byte(testhost.Archive(t, testhost.Busybox(t, testhost.Image))), 0o644))
	t.Log(guest.Run(t, "uname -mr; nft --version"))
}

func showOnFailure(t *testing.T, script string) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(guest.Try("set +e; ("+script+") 2>&1 | cut -c1-400", ""))
		}
	})
}

const byName = "appliance kubectl exec client -- timeout 20 wget -qO- web.default.svc.cluster.local:8081"

// servesSite puts the web's pod on the node of the given name and address, and its client on the server.
func servesSite(t *testing.T, server testhost.Shell, node, address string) (page string) {
	server.Until(t, "appliance kubectl get serviceaccount default && appliance kubectl label node "+node+" web=true")
	_, err := server.Try("appliance kubectl apply -f -", site)
	testhost.Must(t, err)
	page = server.Until(t, byName)
	testhost.Contains(t, page, guest.Run(t, "echo $(uname -m) $(uname -r)"))
	t.Log("by its DNS name, the pod answers", page)

	for way, port := range map[string]string{"the hostPort": "8080", "the load balancer": "8081", "the ingress": "80"} {
		if got := guest.Until(t, "timeout 20 busybox wget -qO- "+address+":"+port); got != page {
			t.Errorf("%s answers %q", way, got)
		}
	}

	server.Run(t, "appliance kubectl label pod client confined=true")
	testhost.Eventually(t, "the policy to hold the client back", func() error {
		got, err := server.Try("appliance kubectl exec client -- sh -c 'nslookup -type=a web.default.svc.cluster.local >/dev/null && "+
			"{ timeout 10 wget -qO- web.default.svc.cluster.local:8081 || echo held; }'", "")
		if err == nil && got != "held" {
			return errors.New("it got " + got)
		}
		return err
	})
	server.Run(t, "appliance kubectl label pod client confined-")
	server.Until(t, byName)
	return page
}
