package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"appliance/tests/testhost"
)

const (
	dataDir     = "/var/lib/appliance"
	pkiDir      = dataDir + "/pki/"
	secretValue = "correct-horse-battery"
)

// tlsConfig trusts one of the server's CAs, and presents one of its
// certificates unless name is empty.
func tlsConfig(t *testing.T, h *testhost.Host, ca, name string) *tls.Config {
	t.Helper()
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(h.Read(pkiDir + ca + ".crt"))
	if name != "" {
		pair, err := tls.X509KeyPair(h.Read(pkiDir+name+".crt"), h.Read(pkiDir+name+".key"))
		testhost.Must(t, err)
		// Go would hold back a certificate whose CA the server doesn't ask for.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config
}

func get(h *testhost.Host, config *tls.Config, url string) (string, error) {
	client := http.Client{Transport: &http.Transport{DialContext: h.Dial, TLSClientConfig: config, DisableKeepAlives: true}, Timeout: 30 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close() //nolint:errcheck // only read
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// etcdGet reads one key over gRPC, without retrying.
func etcdGet(t *testing.T, h *testhost.Host, security credentials.TransportCredentials, key string) (*etcdserverpb.RangeResponse, error) {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///127.0.0.1:2379", grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return h.Dial(ctx, "tcp", address) }))
	testhost.Must(t, err)
	defer func() { testhost.Must(t, conn.Close()) }()
	return etcdserverpb.NewKVClient(conn).Range(t.Context(), &etcdserverpb.RangeRequest{Key: []byte(key)})
}

func etcdWantsItsCertificate(t *testing.T, h *testhost.Host) {
	for name, admitted := range map[string]bool{"apiserver-etcd-client": true, "": false, "admin": false, "front-proxy-client": false} {
		if _, err := etcdGet(t, h, credentials.NewTLS(tlsConfig(t, h, "etcd-ca", name)), "key"); admitted != (err == nil) {
			t.Errorf("a read with certificate %q: %v", name, err)
		}
		for _, url := range []string{"https://127.0.0.1:2380/version", "https://127.0.0.1:2382/version"} {
			if body, err := get(h, tlsConfig(t, h, "etcd-ca", name), url); admitted != strings.Contains(body, "etcdserver") {
				t.Errorf("%s with certificate %q: %q, %v", url, name, body, err)
			}
		}
	}
	if _, err := etcdGet(t, h, insecure.NewCredentials(), "key"); err == nil {
		t.Error("etcd answers without TLS")
	}
}

func secretsAreEncrypted(t *testing.T, h *testhost.Host) {
	const plainValue = "seen-in-the-clear"
	h.Kubectl("create", "secret", "generic", "hidden", "--from-literal=key="+secretValue)
	h.Kubectl("create", "configmap", "plain", "--from-literal=key="+plainValue)
	if got := h.Kubectl("get", "secret", "hidden", "-o", "go-template={{base64decode .data.key}}"); got != secretValue {
		t.Errorf("the Secret reads back as %q", got)
	}

	stored, err := etcdGet(t, h, credentials.NewTLS(tlsConfig(t, h, "etcd-ca", "apiserver-etcd-client")), "/registry/secrets/default/hidden")
	testhost.Must(t, err)
	if len(stored.Kvs) != 1 || !bytes.HasPrefix(stored.Kvs[0].Value, []byte("k8s:enc:secretbox:v1:")) {
		t.Errorf("etcd holds %v", stored.Kvs)
	}

	// The ConfigMap shows that this search would find the Secret.
	foundPlain := false
	eachFile(t, h, dataDir, func(path string, _ fs.FileMode, data []byte) {
		foundPlain = foundPlain || bytes.Contains(data, []byte(plainValue))
		if bytes.Contains(data, []byte(secretValue)) {
			t.Errorf("%s holds the Secret in the clear", path)
		}
	})
	if !foundPlain {
		t.Error("the ConfigMap is not on the disk")
	}
}

func keysArePrivate(t *testing.T, h *testhost.Host) {
	private := 0
	for _, dir := range []string{pkiDir, "/etc/appliance"} {
		eachFile(t, h, dir, func(path string, mode fs.FileMode, _ []byte) {
			if extension := filepath.Ext(path); extension != ".crt" && extension != ".yaml" {
				if private++; mode != 0o600 {
					t.Errorf("%s has mode %o", path, mode)
				}
			}
		})
	}
	if private == 0 {
		t.Error("found no keys")
	}
}

func eachFile(t *testing.T, h *testhost.Host, dir string, visit func(path string, mode fs.FileMode, data []byte)) {
	t.Helper()
	testhost.Must(t, filepath.Walk(h.Path(dir), func(path string, info fs.FileInfo, err error) error {
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		visit(path, info.Mode(), data)
		return err
	}))
}
