package addon

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"os"
)

const dashboardFile = "dashboard.yaml"

// Dashboard configures the built-in addon. Its zero value leaves it off.
type Dashboard struct {
	Enabled bool
	// ClusterAdmin gives its account all rights, and has it lend them.
	ClusterAdmin bool
	Image        string
	// CertFile and KeyFile are followed, so their renewal reaches the Secret.
	CertFile, KeyFile string
}

// keyPair is in base64, as a Secret has it.
type keyPair struct{ Cert, Key string }

// files are the manifests that it needs. While it is off they aren't even rendered,
// and the pruning that goes on in any case removes what they have made.
func (d Dashboard) files() (all []builtin) {
	if d.Enabled {
		all = []builtin{{file: "bootstrap/" + dashboardFile, on: true, optional: true}, {file: dashboardFile, on: true, optional: true}}
	}
	return all
}

// readPair gives last while the files don't match, as between the two writes of a renewal.
func (d Dashboard) readPair(last keyPair) keyPair {
	if !d.Enabled {
		return last
	}
	cert, certErr := os.ReadFile(d.CertFile)
	key, keyErr := os.ReadFile(d.KeyFile)
	if _, err := tls.X509KeyPair(cert, key); errors.Join(certErr, keyErr, err) != nil {
		return last
	}
	return keyPair{base64.StdEncoding.EncodeToString(cert), base64.StdEncoding.EncodeToString(key)}
}
