package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"path"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"appliance/tests/testhost"
)

const (
	registryAddress  = neighbourAddress + ":5000"
	registryUser     = "puller"
	registryPassword = "never in a log: $'\""
	registriesFile   = "/etc/appliance/registries.yaml"
)

// keyPair is a certificate with its CA, and its key.
type keyPair struct{ chain, key []byte }

func newKeyPair(t *testing.T, host string) (p keyPair) {
	var err error
	p.chain, p.key, err = cert.GenerateSelfSignedCertKey(host, nil, nil)
	testhost.Must(t, err)
	return p
}

func (p keyPair) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.chain)
	return &tls.Config{RootCAs: roots}
}

// imageRegistry is Debian's docker-registry, with TLS and a password.
type imageRegistry struct {
	keyPair
	client *http.Client
}

func startRegistry(t *testing.T, on *testhost.Host) imageRegistry {
	on.Install(testhost.Tool("docker-registry"), "/var/lib/docker-registry")
	hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
	testhost.Must(t, err)
	r := imageRegistry{keyPair: newKeyPair(t, neighbourAddress)}
	on.Write("/etc/registry.crt", string(r.chain))
	on.Write("/etc/registry.key", string(r.key))
	on.Write("/etc/htpasswd", registryUser+":"+string(hash)+"\n")
	on.Write("/etc/registry.yaml", `
version: 0.1
log: {level: error}
storage: {filesystem: {rootdirectory: /var/lib/registry}}
http: {addr: "`+registryAddress+`", tls: {certificate: /etc/registry.crt, key: /etc/registry.key}}
auth: {htpasswd: {realm: lab, path: /etc/htpasswd}}
`)
	on.Spawn("/var/lib/docker-registry", "serve", "/etc/registry.yaml").Await("the registry", func() error {
		_, err := get(on, r.trust(), "https://"+registryAddress+"/v2/")
		return err
	})
	r.client = &http.Client{Transport: &http.Transport{DialContext: on.Dial, TLSClientConfig: r.trust()}}
	return r
}

// push makes an edition with the repository's last word as its name.
func (r imageRegistry) push(t *testing.T, h *testhost.Host, repository string) {
	h.Write("/tmp/pushed.tar", asOCI(t, h, edition(t, "pushed:1", path.Base(repository)), "1", runtime.GOARCH))
	from, err := oci.NewFromTar(t.Context(), h.Path("/tmp/pushed.tar"))
	to, bad := remote.NewRepository(registryAddress + "/" + repository)
	testhost.Must(t, errors.Join(err, bad))
	to.Client = &auth.Client{Client: r.client, Credential: auth.StaticCredential(registryAddress, auth.Credential{Username: registryUser, Password: registryPassword})}
	_, err = oras.Copy(t.Context(), from, "1", to, "1", oras.DefaultCopyOptions)
	testhost.Must(t, err)
}

func awaitRefusedPull(t *testing.T, node *testhost.Host, image, cause string) {
	t.Helper()
	testhost.Eventually(t, "the pull of "+image+" to fail with "+cause, func() error {
		if result := node.Try("appliance", "crictl", "pull", image); result.Status == 0 || !strings.Contains(result.Stderr, cause) {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
}

func (l batteryLab) registriesAreFollowed(t *testing.T, h *testhost.Host) {
	r, agent := startRegistry(t, l.neighbour.In(t)), h.Node("agent-1")
	for _, repository := range []string{"direct", "team/mirrored", "copies/hub/rewritten", "kept", "restarted"} {
		r.push(t, l.neighbour.In(t), repository)
	}
	settings := func(password string) string {
		return fmt.Sprintf("configs:\n  %s:\n    tls: {ca_file: registry.crt}\n    auth: {username: %s, password: %q}\n", registryAddress, registryUser, password)
	}
	const direct = registryAddress + "/direct:1"
	restarts := agent.Restarts()
	awaitRefusedPull(t, agent, direct, "unknown authority")
	agent.Write("/etc/appliance/registry.crt", string(r.chain))
	agent.Write(registriesFile, settings("wrong"))
	awaitRefusedPull(t, agent, direct, "authorization failed")
	contains(t, agent.Log(), registryAddress+" refuses the node's credentials")
	agent.Write(registriesFile, settings(registryPassword))
	agent.Until("appliance", "crictl", "pull", direct)

	mirrors := "mirrors:\n  images.example.test:\n    endpoint: [https://" + registryAddress + "]\n" +
		"  docker.io:\n    endpoint: [https://" + registryAddress + "]\n    rewrite: {'^library/(.*)': 'copies/hub/$1'}\n"
	agent.Write(registriesFile, "\ufeff"+strings.ReplaceAll(mirrors+settings(registryPassword), "\n", "\r\n"))
	agent.Until("appliance", "crictl", "pull", "images.example.test/team/mirrored:1")
	apply(t, h, pod("pulled", "rewritten:1", "ls /bin/edition-*", "")+"  nodeName: agent-1\n")
	awaitPods(t, h, "pulled", 1, func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodSucceeded })
	contains(t, h.Kubectl("logs", "pulled"), "edition-rewritten")

	agent.Write(registriesFile, "mirors: {}\n")
	awaitDetail(t, agent, "registries", "the last good settings stay", true)
	agent.Run("appliance", "crictl", "pull", registryAddress+"/kept:1")
	agent.Write(registriesFile, mirrors+settings(registryPassword))
	awaitDetail(t, agent, "registries", "the last good settings stay", false)
	if agent.Restarts() != restarts {
		t.Error("the agent has restarted")
	}

	// Now containerd itself has the password.
	agent.Signal("TERM")
	agent.AwaitReady()
	agent.Run("appliance", "crictl", "pull", registryAddress+"/restarted:1")
	if strings.Contains(agent.Log(), "never in a log") {
		t.Error("the log has the password")
	}
}
