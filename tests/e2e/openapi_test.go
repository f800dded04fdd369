package e2e

import (
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/handler3"

	"appliance/tests/testhost"
)

// servesOpenAPI begins while the documents' hashes may be unknown.
func servesOpenAPI(t *testing.T, h *testhost.Host) {
	contains(t, h.Kubectl("explain", "deployment.spec.replicas"), "Number of desired pods")
	contains(t, h.Kubectl("get", "--raw=/openapi/v2"), `"io.k8s.api.core.v1.Pod"`, `"/apis/apiextensions.k8s.io/v1/"`, `"/apis/metrics.k8s.io/v1beta1/"`)

	api := h.Admin().RESTClient()
	get := func(uri string) []byte {
		body, err := api.Get().RequestURI(uri).SetHeader("Accept", "application/json").DoRaw(t.Context())
		testhost.Must(t, err)
		return body
	}
	var index handler3.OpenAPIV3Discovery
	testhost.Eventually(t, "the hashes", func() error {
		testhost.Must(t, json.Unmarshal(get("/openapi/v3"), &index))
		if url := index.Paths["api/v1"].ServerRelativeURL; !strings.Contains(url, "?hash=") {
			return fmt.Errorf("it lists %q", url)
		}
		return nil
	})
	for name, document := range index.Paths {
		if url := document.ServerRelativeURL; !strings.HasSuffix(url, fmt.Sprintf("?hash=%X", sha512.Sum512(get(url)))) {
			t.Errorf("%s is listed with the hash of another document", name)
		}
	}
}
