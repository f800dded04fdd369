package e2e

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"appliance/pkg/node/images"
	"appliance/tests/testhost"
)

func awaitListed(t *testing.T, h *testhost.Host, wanted func(images.Info) bool, flags ...string) {
	t.Helper()
	testhost.Eventually(t, "an image to be listed", func() error {
		var all images.Listing
		testhost.Must(t, json.Unmarshal([]byte(h.Run(append([]string{"appliance", "images", "list", "-o", "json"}, flags...)...)), &all))
		if !slices.ContainsFunc(all, wanted) {
			return fmt.Errorf("there are:\n%s", all)
		}
		return nil
	})
}

func imagesAreImportedByCommand(t *testing.T, h *testhost.Host) {
	agent, good := h.Node("agent-1"), edition(t, "example.test/here:1", "here")
	agent.Write("/tmp/cut.tar", good[:len(good)/2])
	agent.Write("/tmp/here.tar", good)
	result := agent.Try("appliance", "images", "import", "/tmp/cut.tar", "/tmp/none.tar", "/tmp/here.tar")
	if contains(t, result.Stderr, "/tmp/cut.tar: ", "/tmp/none.tar: no such file"); result.Status != 1 {
		t.Errorf("%+v", result)
	}
	contains(t, result.Stdout, "imported example.test/here:1")
	awaitListed(t, agent, func(i images.Info) bool { return i.Name == "example.test/here:1" && *i.Kept })
	if files := agent.Run("ls", "-A", imagesDir); strings.Contains(files, "cut.tar") {
		t.Errorf("the directory has %s", files)
	}

	const shared = "example.test/shared:1"
	h.Write("/tmp/shared.tar", asOCI(t, h, edition(t, shared, "shared"), shared, runtime.GOARCH))
	contains(t, h.Run("appliance", "images", "import", "--all-nodes", "/tmp/shared.tar"), "is on agent-1, server-1")
	contains(t, agent.Run("appliance", "crictl", "inspecti", shared), `"pinned": true`)
	awaitListed(t, h, func(i images.Info) bool { return i.Name == shared && i.Node == "agent-1" }, "--all-nodes")
}

// It needs the images of the steps before it. A kubelet that is short of disk collects every image that it may.
func importedImagesOutlastCollection(t *testing.T, h *testhost.Host) {
	agent := h.Node("agent-1")
	const pulled = registryAddress + "/direct:1"
	agent.Run("appliance", "crictl", "inspecti", pulled)
	reconfigure(agent, "collect", "kubelet-arg: [minimum-image-ttl-duration=1s, eviction-hard=imagefs.available<99.99%]")
	testhost.Eventually(t, "a pulled image to be collected", func() error {
		if agent.Try("appliance", "crictl", "inspecti", pulled).Status == 0 {
			return fmt.Errorf("%s is still there", pulled)
		}
		return nil
	})
	agent.Run("appliance", "crictl", "inspecti", "example.test/here:1", "example.test/shared:1")
}
