package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"appliance/examples"
	"appliance/tests/testhost"
)

func (l batteryLab) example(t *testing.T, h *testhost.Host) {
	addAddon(t, h, "lab.yaml", `{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: visits}, spec: {values: {image: "`+testhost.Image+`", maxReplicas: 2}}}`)
	files, err := fs.Sub(examples.Files, "visits")
	testhost.Must(t, err)
	testhost.Must(t, os.CopyFS(h.Path(addonDir), files))
	awaitChart(t, h, "visits", "True", "")

	v := visitor{from: l.neighbour, node: agentAddress}
	visit := func(url string) (count int) {
		t.Helper()
		testhost.Eventually(t, url, func() error {
			page, err := v.get(url)
			if _, bad := fmt.Sscanf(page, "HTTP/1.1 200 visit %d", &count); err == nil && bad != nil {
				return fmt.Errorf("it gives %q", page)
			}
			return err
		})
		return count
	}
	if first, second := visit("http://any:8080/"), visit("http://visits.example.com/"); second <= first {
		t.Errorf("visit %d came after %d", second, first)
	}
	store := func() string { return awaitPodsIn(t, h, "visits", "app=store", 1, isReady)[0].Status.PodIP + ":8080" }
	if connects(t, h, store()) {
		t.Error("the store is open to another node")
	}

	// Both pods may be there already, if the visits so far have been load enough.
	stop := v.keepVisiting(t, "http://any:8080/", "200 visit")
	awaitPodsIn(t, h, "visits", "app=front", 2, isReady)
	usageIsMeasured(t, h)
	stop()

	before := visit("http://any:8080/")
	h.Machine().Run("appliance", "lab", "kill", "agent-1")
	h.Machine().Run("appliance", "lab", "start", "agent-1")
	if after := visit("http://visits.example.com/"); after <= before {
		t.Errorf("visit %d came after %d and a power cut", after, before)
	}
	if connects(t, h, store()) {
		t.Error("after the power cut, the store is open to another node")
	}
}

// usageIsMeasured needs the example under load.
func usageIsMeasured(t *testing.T, h *testhost.Host) {
	awaitOutput(t, h, "top pods --namespace=visits --containers", "store-0")
	testhost.Eventually(t, "both nodes' usage", func() error {
		var nodes metricsv1beta1.NodeMetricsList
		testhost.Must(t, json.Unmarshal([]byte(h.Kubectl("get", "nodes.metrics.k8s.io", "-o", "json")), &nodes))
		for _, node := range nodes.Items {
			if cpu, memory := node.Usage[corev1.ResourceCPU], node.Usage[corev1.ResourceMemory]; cpu.IsZero() || memory.Value() < 10<<20 {
				return fmt.Errorf("%s uses %v", node.Name, node.Usage)
			}
		}
		if top := h.Kubectl("top", "nodes"); len(nodes.Items) != 2 || strings.Contains(top, "unknown") {
			return fmt.Errorf("there are:\n%s", top)
		}
		return nil
	})
	awaitOutput(t, h, "get events --namespace=visits --field-selector=reason=SuccessfulRescale", "cpu resource utilization")
}
