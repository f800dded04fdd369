package e2e

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"appliance/pkg/pki"
	"appliance/tests/testhost"
)

const ownDir = "/etc/appliance/own/"

// ownPKI is certificates that a user brings, from CAs that the cluster has never seen.
type ownPKI struct{ pki.Store }

func newOwnPKI(t *testing.T) ownPKI {
	own := ownPKI{pki.Store(t.TempDir())}
	own.issue(t, "api.example.com")
	return own
}

func (o ownPKI) issue(t *testing.T, host string) {
	server, client := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	_, err := o.Ensure([]pki.Leaf{
		{Name: "serving", Signer: pki.ClusterCA, Usages: server, Hosts: []string{host, "kubernetes.default", "127.0.0.1"}, Lifetime: 24 * time.Hour},
		{Name: "user", Signer: pki.ClusterCA, User: "grace", Groups: []string{"ops"}, Usages: client, Lifetime: 24 * time.Hour},
		{Name: "proxy", Signer: pki.FrontProxyCA, User: "own-proxy", Usages: client, Lifetime: 24 * time.Hour},
	}, false, time.Now())
	testhost.Must(t, err)
}

func (o ownPKI) read(t *testing.T, file string) []byte {
	text, err := os.ReadFile(filepath.Join(string(o.Store), file))
	testhost.Must(t, err)
	return text
}

// install saves the files as Notepad would.
func (o ownPKI) install(t *testing.T, h *testhost.Host) {
	for _, file := range []string{"serving.crt", "serving.key", "cluster-ca.crt", "service-account.key", "proxy.crt", "proxy.key", "front-proxy-ca.crt"} {
		h.Write(ownDir+file, "\ufeff"+strings.ReplaceAll(string(o.read(t, file)), "\n", "\r\n"))
	}
}

// serve answers on the host's loopback until the test ends.
func (o ownPKI) serve(t *testing.T, h *testhost.Host, port string, handler http.HandlerFunc) {
	pair, err := tls.LoadX509KeyPair(o.Cert("serving"), o.Key("serving"))
	testhost.Must(t, err)
	server := http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	listener := tls.NewListener(h.Occupy("127.0.0.1:"+port), &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert})
	go server.Serve(unowned{listener}) //nolint:errcheck // it ends when the test closes the port
}

// tokenKey is also the key of the OIDC provider.
func (o ownPKI) tokenKey(t *testing.T) *rsa.PrivateKey {
	key, err := o.EnsureKey("service-account")
	testhost.Must(t, err)
	return key.(*rsa.PrivateKey)
}

// serveOIDC plays a provider, writes the config that names it, and gives the way to get its tokens.
func serveOIDC(t *testing.T, h *testhost.Host, own ownPKI) (signIn func(user string) string) {
	const issuer = "https://127.0.0.1:9443"
	key, encode := own.tokenKey(t), base64.RawURLEncoding.EncodeToString
	own.serve(t, h, "9443", func(w http.ResponseWriter, _ *http.Request) {
		// One document is both the description and the keys.
		_, _ = fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %[1]q, "keys": [{"kty": "RSA", "e": "AQAB", "n": %q}]}`, issuer, encode(key.N.Bytes()))
	})
	h.Write("/etc/appliance/oidc.yaml", fmt.Sprintf(`
apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer: {url: %q, audiences: [cluster], certificateAuthority: %q}
    claimMappings: {username: {claim: sub, prefix: "oidc:"}}
`, issuer, own.read(t, "cluster-ca.crt")))
	return func(user string) string {
		signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(fmt.Appendf(nil, `{"iss": %q, "aud": "cluster", "sub": %q, "exp": %d}`, issuer, user, time.Now().Add(time.Hour).Unix()))
		digest := sha256.Sum256([]byte(signed))
		signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		return signed + "." + encode(signature)
	}
}

func ownClientsSignIn(t *testing.T, h *testhost.Host, own ownPKI) {
	config := h.AdminConfig()
	config.CertData, config.KeyData = own.read(t, "user.crt"), own.read(t, "user.key")
	awaitUser(t, h, config, "grace[ops ")
	stranger := newOwnPKI(t)
	config.CertData, config.KeyData = stranger.read(t, "user.crt"), stranger.read(t, "user.key")
	awaitUser(t, h, config, "Unauthorized")
	h.Write(ownDir+"cluster-ca.crt", string(own.read(t, "cluster-ca.crt"))+string(stranger.read(t, "cluster-ca.crt")))
	awaitUser(t, h, config, "grace[ops ")
}

func ownKeySignsTokens(t *testing.T, h *testhost.Host, own ownPKI) {
	token := strings.TrimSpace(h.Run(inSystem("create token coredns")...))
	awaitUser(t, h, withToken(h, token), "system:serviceaccount:kube-system:coredns")
	parts := strings.Split(token, ".")
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
	contains(t, string(claims), `"iss":"https://tokens.example.com"`)
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	testhost.Must(t, rsa.VerifyPKCS1v15(&own.tokenKey(t).PublicKey, crypto.SHA256, digest[:], signature))
}

func extensionsSeeTheOwnProxy(t *testing.T, h *testhost.Host, own ownPKI) {
	var seen atomic.Bool
	own.serve(t, h, "9444", func(_ http.ResponseWriter, request *http.Request) {
		if chain := request.TLS.PeerCertificates; len(chain) > 0 && chain[0].Subject.CommonName == "own-proxy" {
			seen.Store(true)
		}
	})
	h.Write("/etc/hosts", "127.0.0.1 extension.test\n")
	h.Kubectl("create", "service", "externalname", "extension", "--external-name=extension.test")
	apply(t, h, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com}, spec: {group: example.com, version: v1,
  groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: extension, port: 9444}}}`)
	testhost.Eventually(t, "the API to call the extension", func() error {
		if !seen.Load() {
			return errors.New("not with that certificate")
		}
		return nil
	})
	h.Kubectl("delete", "apiservice", "v1.example.com")
	contains(t, field(h, "configmap extension-apiserver-authentication", ".data.requestheader-allowed-names"), "own-proxy")
	contains(t, field(h, "configmap extension-apiserver-authentication", ".data.requestheader-client-ca-file"), string(own.read(t, "front-proxy-ca.crt")))
}

func ownCertificateIsServed(t *testing.T, h *testhost.Host, own ownPKI) {
	await := func(name string, ca []byte) {
		t.Helper()
		config := &tls.Config{ServerName: name, RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(ca)
		testhost.Eventually(t, "the certificate for "+name, func() error {
			_, err := get(h, config, "https://127.0.0.1:6443/livez")
			return err
		})
	}
	await("api.example.com", own.read(t, "cluster-ca.crt"))
	// It names these too, but those who ask by them trust only the cluster's CA.
	await("kubernetes.default", h.Read(pkiDir+"cluster-ca.crt"))
	await("127.0.0.1", h.Read(pkiDir+"cluster-ca.crt"))

	started, next := h.Status().Run.Started, newOwnPKI(t)
	h.Write(ownDir+"serving.crt", string(next.read(t, "serving.crt")))
	awaitDetail(t, h, "files", "its own key", true)
	await("api.example.com", own.read(t, "cluster-ca.crt"))
	h.Write(ownDir+"serving.key", string(next.read(t, "serving.key")))
	await("api.example.com", next.read(t, "cluster-ca.crt"))
	if !h.Status().Run.Started.Equal(started) {
		t.Error("a renewal has restarted the server")
	}

	next.issue(t, "renamed.example.com")
	h.Write(ownDir+"serving.crt", string(next.read(t, "serving.crt")))
	await("renamed.example.com", next.read(t, "cluster-ca.crt"))
	h.AwaitReady()
}

// unowned keeps a server from closing a listener that the test closes.
type unowned struct{ net.Listener }

func (unowned) Close() error { return nil }
