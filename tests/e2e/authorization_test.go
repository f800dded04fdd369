package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"appliance/pkg/pki"
	"appliance/tests/testhost"
)

// Each of three users is let in by one authorizer. The modes take turns on one cluster,
// whose first boot has no RBAC.
func TestLongAuthorizationModes(t *testing.T) {
	t.Parallel()
	h := testhost.New(t)
	h.Write(tokenFile, "hush-abac,abac,1\nhush-webhook,webhook,2\nhush-rbac,rbac,3\n")
	h.Write("/tmp/policy", "\ufeff# who may read\r\n"+
		`{"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"user": "abac", "namespace": "*", "resource": "pods", "readonly": true}}`+"\r\n")
	own := newOwnPKI(t)
	own.serve(t, h, "9443", func(w http.ResponseWriter, request *http.Request) {
		var review authorizationv1.SubjectAccessReview
		_ = json.NewDecoder(request.Body).Decode(&review)
		_, _ = fmt.Fprintf(w, `{"apiVersion": %q, "kind": "SubjectAccessReview", "status": {"allowed": %t}}`, review.APIVersion, review.Spec.User == "webhook")
	})
	h.Write("/tmp/webhook/ca.crt", string(own.read(t, "cluster-ca.crt")))
	h.Write("/tmp/webhook/kubeconfig", `
apiVersion: v1
kind: Config
current-context: a
contexts: [{name: a, context: {cluster: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:9443", certificate-authority: ca.crt}}]
`)
	h.Write(addonDir+"bootstrap/rbac.yaml", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: rbac},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: rbac}]}`)

	const policy, webhook = " --authorization-policy-file=/tmp/policy", " --authorization-webhook-config-file=/tmp/webhook/kubeconfig"
	for i, c := range []struct{ modes, files, admitted string }{
		{"AlwaysDeny", "", ""},
		{"ABAC", policy, "abac"},
		{"Webhook", webhook, "webhook"},
		{"RBAC,ABAC", policy, "abac rbac"},
		{"AlwaysAllow", "", "abac webhook rbac"},
	} {
		t.Run(c.modes, func(t *testing.T) {
			h := h.In(t)
			server := h.Boot(strings.Fields("--token-auth-file=" + tokenFile + " --authorization-mode=" + c.modes + c.files)...)
			for _, user := range []string{"abac", "webhook", "rbac"} {
				_, err := h.Client(withToken(h, "hush-"+user)).CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
				if admitted := strings.Contains(c.admitted, user); admitted && err != nil || !admitted && !apierrors.IsForbidden(err) {
					t.Errorf("the user %s: %v", user, err)
				}
			}
			ownPartsWork(t, h, fmt.Sprint("agent-", i), c.modes == "AlwaysAllow")
			stopCleanly(t, h, server)
		})
	}
}

// ownPartsWork has an agent join, and the controllers act on its Node.
func ownPartsWork(t *testing.T, h *testhost.Host, name string, mayDoAll bool) {
	agent := applicant(t, h, name, createToken(h))
	ask(t, agent)
	certificate, _ := os.ReadFile(agent.PKI.Cert(pki.Node))
	key, _ := os.ReadFile(agent.PKI.Key(pki.Node))
	node := clientWith(h, certificate, key).CoreV1()
	testhost.Eventually(t, "the Node to get its pods' range", func() error {
		own, err := node.Nodes().Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && own.Spec.PodCIDR == "" {
			return fmt.Errorf("%s has none", name)
		}
		return err
	})
	if _, err := node.Secrets("kube-system").List(t.Context(), metav1.ListOptions{}); apierrors.IsForbidden(err) == mayDoAll {
		t.Errorf("the node lists Secrets: %v", err)
	}
}
