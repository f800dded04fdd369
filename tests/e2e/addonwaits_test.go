package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"appliance/pkg/addon"
	"appliance/tests/testhost"
)

const (
	addonDir   = "/etc/appliance/addons/"
	prunable   = `annotations: {addon.appliance.local/prune: "true"}`
	onlyEnsure = "labels: {addonmanager.kubernetes.io/mode: EnsureExists}"
)

// configMap is a document of five lines. metadata holds further fields.
func configMap(name, value string, metadata ...string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {%s}\ndata: {key: %q}\n",
		strings.Join(append([]string{"name: " + name}, metadata...), ", "), value)
}

func remove(t *testing.T, h *testhost.Host, files ...string) {
	t.Helper()
	for _, file := range files {
		testhost.Must(t, os.Remove(h.Path(addonDir+file)))
	}
}

// inSystem is kubectl's arguments for kube-system, unless they name another namespace.
func inSystem(words string, more ...string) []string {
	return slices.Concat([]string{"appliance", "kubectl", "-n", "kube-system"}, strings.Fields(words), more)
}

// field is empty if there is no such object.
func field(h *testhost.Host, object, path string) string {
	return h.Run(inSystem("get --ignore-not-found "+object, "-o", "jsonpath={"+path+"}")...)
}

func uidOf(t *testing.T, h *testhost.Host, object string) string {
	t.Helper()
	uid := field(h, object, ".metadata.uid")
	if uid == "" {
		t.Fatalf("there is no %s", object)
	}
	return uid
}

func wantField(t *testing.T, h *testhost.Host, object, path, want string) {
	t.Helper()
	if got := field(h, object, path); got != want {
		t.Errorf("%s has %s = %q, want %q", object, path, got, want)
	}
}

func awaitField(t *testing.T, h *testhost.Host, object, path, want string) {
	t.Helper()
	testhost.Eventually(t, fmt.Sprintf("%s to have %s = %q", object, path, want), func() error {
		if got := h.Try(inSystem("get --ignore-not-found "+object, "-o", "jsonpath={"+path+"}")...); got.Status != 0 || got.Stdout != want {
			return fmt.Errorf("%+v\n%s", got, h.Try("appliance", "addon", "list").Stdout)
		}
		return nil
	})
}

func awaitValue(t *testing.T, h *testhost.Host, configMap, want string) {
	t.Helper()
	awaitField(t, h, "configmap "+configMap, ".data.key", want)
}

func awaitGone(t *testing.T, h *testhost.Host, objects ...string) {
	t.Helper()
	for _, object := range objects {
		awaitField(t, h, object, ".metadata.name", "")
	}
}

// awaitAddon waits for `addon list` to show a state, and each part among the addon's problems or kept objects.
func awaitAddon(t *testing.T, h *testhost.Host, name string, state addon.State, parts ...string) (found addon.Status) {
	t.Helper()
	testhost.Eventually(t, fmt.Sprintf("%s to be %s %q", name, state, parts), func() error {
		var report addon.Report
		if result := h.Try("appliance", "addon", "list", "-o", "json"); json.Unmarshal([]byte(result.Stdout), &report) != nil {
			return errors.New(result.Stderr)
		}
		for _, found = range report {
			says := fmt.Sprint(found.Problems, found.Kept)
			if found.Name == name && found.State == state && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(says, part) }) {
				return nil
			}
		}
		return errors.New(report.String())
	})
	return found
}

// addAddon writes a file, and waits for all its objects.
func addAddon(t *testing.T, h *testhost.Host, file, text string) {
	t.Helper()
	h.Write(addonDir+file, text)
	awaitAddon(t, h, file, addon.Applied)
}

// letPrune returns once what is to be pruned has been: an object whose file went later is gone.
func letPrune(t *testing.T, h *testhost.Host) {
	t.Helper()
	h.Write(addonDir+"canary.yaml", configMap("canary", "here"))
	awaitValue(t, h, "canary", "here")
	remove(t, h, "canary.yaml")
	awaitGone(t, h, "configmap canary")
}

// requests counts those that the API has had for a resource, by their verbs.
func requests(t *testing.T, h *testhost.Host, resource string, verbs ...string) (count int) {
	t.Helper()
	metrics, err := h.Admin().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	testhost.Must(t, err)
	for line := range strings.Lines(string(metrics)) {
		labels, number, _ := strings.Cut(line, " ")
		if strings.HasPrefix(labels, "apiserver_request_total{") && strings.Contains(labels, fmt.Sprintf(`,resource=%q`, resource)) &&
			strings.Contains(labels, `subresource=""`) && slices.ContainsFunc(verbs, func(verb string) bool { return strings.Contains(labels, `verb="`+verb+`"`) }) {
			var n int
			_, err := fmt.Sscan(number, &n)
			testhost.Must(t, err)
			count += n
		}
	}
	return count
}
