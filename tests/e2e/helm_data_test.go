package e2e

import (
	"fmt"
	"strings"
	"testing"

	"appliance/tests/testhost"
)

const (
	chartPrunes    = `addon.appliance.local/prune: "true"`
	chartClaimSpec = `spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Mi}}}`
)

// chartObject is a document of a template. metadata follows the name.
func chartObject(kind, metadata, rest string) string {
	return fmt.Sprintf("\n---\napiVersion: v1\nkind: %s\nmetadata: {name: %s}\n%s\n", kind, metadata, rest)
}

func chartClaim(metadata string) string {
	return chartObject("PersistentVolumeClaim", metadata, chartClaimSpec)
}

func chartDefinition(plural, annotations string) string {
	return fmt.Sprintf(`
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s.charts.example.com, annotations: {%s}}
spec:
  group: charts.example.com
  scope: Namespaced
  names: {plural: %[1]s, kind: Of%[1]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, plural, annotations)
}

// chartSet is a StatefulSet whose claim is data-NAME-0.
func chartSet(name, whenDeleted, claimAnnotations string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: none}]}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: %s}
  volumeClaimTemplates: [{metadata: {name: data, annotations: {%s}}, %s}]
`, name, whenDeleted, claimAnnotations, chartClaimSpec)
}

// watchObjects returns a check that the objects are still the same ones, and are not being deleted.
func watchObjects(t *testing.T, h *testhost.Host, objects ...string) (check func()) {
	t.Helper()
	uids := map[string]string{}
	for _, object := range objects {
		h.Until(inSystem("get " + object)...)
		uids[object] = uidOf(t, h, object)
	}
	return func() {
		t.Helper()
		for object, uid := range uids {
			wantField(t, h, object, ".metadata.uid}{.metadata.deletionTimestamp", uid)
		}
	}
}

func dataOutlivesARelease(t *testing.T, h *testhost.Host) {
	content := inlineTemplate(t, chartObject("ConfigMap", "shop", "data: {key: {{ .Values.word }} }")+
		chartClaim(`hooked, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}`)+
		"{{ if ne .Values.word `bare` }}"+
		chartObject("Namespace", "shop", "")+chartClaim("stock, namespace: shop")+chartDefinition("orders", "")+chartSet("till", "Delete", "")+
		chartObject("PersistentVolume", "shelf", "spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1Mi}, hostPath: {path: /shelf}}")+
		chartObject("Secret", `pinned, annotations: {addon.appliance.local/prune: "false"}`, "")+
		"{{ end }}")
	chart := func(word string) string { return helmChart("kube-system", "shop", content+", set: {word: "+word+"}") }
	deploy := func(word string) {
		addAddon(t, h, "shop.yaml", chart(word))
		awaitValue(t, h, "shop", word)
		awaitChart(t, h, "shop", "True", "")
	}
	deploy("first")
	awaitField(t, h, "pvc/data-till-0", ".metadata.ownerReferences[0].name", "till")
	stillThere := watchObjects(t, h, "namespace/shop", "--namespace=shop pvc/stock", "pvc/hooked", "pvc/data-till-0", "pv/shelf", "crd/orders.charts.example.com", "secret/pinned")

	remove(t, h, "shop.yaml")
	// The pod shows that the garbage collector has dealt with the StatefulSet.
	awaitGone(t, h, "helmchart/shop", "configmap/shop", "statefulset/till", "pod/till-0")
	if stillThere(); t.Failed() {
		return
	}
	testhost.Contains(t, h.Log(), "kube-system/shop has kept the PersistentVolumeClaim shop/stock")
	deploy("back")
	stillThere()

	deploy("bare")
	awaitGone(t, h, "statefulset/till", "pod/till-0")
	stillThere()
	deploy("whole")
	stillThere()
	remove(t, h, "shop.yaml")
	awaitGone(t, h, "helmchart/shop")
}

func pruneAnnotationDeletesData(t *testing.T, h *testhost.Host) {
	const annotated = ", annotations: {" + chartPrunes + "}"
	content := inlineTemplate(t, chartObject("Namespace", "emptied"+annotated, "")+chartClaim("scratch, namespace: emptied"+annotated)+
		chartObject("Namespace", "occupied"+annotated, "")+chartDefinition("drafts", chartPrunes)+chartSet("cache", "Retain", chartPrunes)+
		chartClaim("marked-later")+"{{ if not .Values.drop }}"+chartClaim("dropped"+annotated)+"{{ end }}")
	apply(t, h, helmChart("kube-system", "pruned", content))
	awaitChart(t, h, "pruned", "True", "")
	apply(t, h, chartClaim("own, namespace: occupied"))
	stillThere := watchObjects(t, h, "namespace/occupied", "--namespace=occupied pvc/own")
	watchObjects(t, h, "pvc/dropped", "pvc/data-cache-0")
	h.Run(inSystem("annotate pvc/marked-later addon.appliance.local/prune=true")...)

	apply(t, h, helmChart("kube-system", "pruned", content+`, set: {drop: "true"}`))
	awaitGone(t, h, "pvc/dropped")
	deleteChart(h, "pruned")
	stillThere()
	awaitGone(t, h, "namespace/emptied", "crd/drafts.charts.example.com", "pvc/marked-later", "pvc/data-cache-0")
}

// installReport is a ConfigMap whose key tells what the template saw.
func installReport(name string) string {
	return chartObject("ConfigMap", name, `data: {key: "install {{ .Release.IsInstall }}, `+
		`lookup {{ (lookup "v1" "Namespace" "" "default").metadata.name }}, apps {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}"}`)
}

const sawAnInstall = "install true, lookup default, apps true"

func failedInstallIsInstalledAgain(t *testing.T, h *testhost.Host) {
	apply(t, h, helmChart("kube-system", "retried", "failurePolicy: reinstall, "+inlineTemplate(t,
		installReport("retried")+chartClaim("retried, annotations: {"+chartPrunes+"}")+
			chartClaim("retried-hook, annotations: {helm.sh/hook: pre-install, "+chartPrunes+"}")+
			chartObject("ConfigMap", "seeded, namespace: late, annotations: {helm.sh/hook: post-install}", "data: {key: seeded}"))))
	awaitChart(t, h, "retried", "False", `"late" not found`)
	stillThere := watchObjects(t, h, "pvc/retried", "pvc/retried-hook")
	h.Kubectl("create", "namespace", "late")
	awaitChart(t, h, "retried", "True", "")
	wantField(t, h, "--namespace=late configmap/seeded", ".data.key", "seeded")
	wantField(t, h, "configmap/retried", ".data.key", sawAnInstall)
	stillThere()
	deleteChart(h, "retried")
}

func correctedChartReplacesFailedInstall(t *testing.T, h *testhost.Host) {
	set := chartSet("ledger", "Delete", "")
	apply(t, h, helmChart("kube-system", "corrected", "failurePolicy: abort, "+inlineTemplate(t,
		set+chartObject("ConfigMap", "mistake", "")+chartClaim("mistake")+chartObject("ConfigMap", "lost, namespace: nowhere", ""))))
	awaitChart(t, h, "corrected", "False", "waits for a change")
	stillThere := watchObjects(t, h, "pvc/mistake", "pvc/data-ledger-0")
	uidOf(t, h, "configmap/mistake")

	// A selector can't be changed.
	apply(t, h, helmChart("kube-system", "corrected", inlineTemplate(t,
		strings.ReplaceAll(set, "app: ledger", "app: books")+installReport("corrected"), "crds/entries.yaml", chartDefinition("entries", ""))))
	awaitChart(t, h, "corrected", "True", "")
	wantField(t, h, "configmap/corrected", ".data.key", sawAnInstall)
	wantField(t, h, "configmap/mistake", ".metadata.name", "")
	uidOf(t, h, "crd/entries.charts.example.com")
	awaitField(t, h, "pod/ledger-0", ".metadata.labels.app", "books")
	stillThere()
	deleteChart(h, "corrected")
}

func chartWithoutTemplatesDeletesNothing(t *testing.T, h *testhost.Host) {
	apply(t, h, helmChart("kube-system", "halved", inline(t, "1.0.0")))
	awaitChart(t, h, "halved", "True", "")
	stillThere := watchObjects(t, h, "configmap/halved")
	files := chartFiles("1.0.1")
	delete(files, "templates/note.yaml")
	apply(t, h, helmChart("kube-system", "halved", inlineFiles(t, files)))
	awaitChart(t, h, "halved", "False", "has no templates")
	stillThere()
	deleteChart(h, "halved")
}

func chartTellsOfPodSecurity(t *testing.T, h *testhost.Host) {
	const template = `
apiVersion: batch/v1
kind: Job
metadata: {name: exporter, annotations: {%s}}
spec: {template: {spec: {hostNetwork: true, restartPolicy: Never, containers: [{name: main, image: none}]}}}`
	for annotations, ready := range map[string]string{"": "True", "helm.sh/hook: pre-install": "Unknown"} {
		apply(t, h, helmChart("kube-system", "exporter", "targetNamespace: default, "+inlineTemplate(t, fmt.Sprintf(template, annotations))))
		awaitChart(t, h, "exporter", ready, remedyFor("default"))
		deleteChart(h, "exporter")
		awaitGone(t, h, "--namespace=default job/exporter")
	}
}
