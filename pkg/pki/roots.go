package pki

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"

	"appliance/pkg/datadir"
)

// root is a secret that nothing else can be used to make again.
type root struct {
	check  func() error
	create func() error
}

func (s Store) roots() []root {
	roots := []root{
		{s.checkServiceAccountKey, s.createServiceAccountKey},
		{s.checkEncryptionConfig, s.createEncryptionConfig},
	}
	for _, name := range authorities() {
		roots = append(roots, root{
			check:  func() error { return s.checkAuthority(name) },
			create: func() error { return s.issue(name, authorityTemplate(name), nil) },
		})
	}
	return roots
}

// authorityTemplate has fixed dates because the clock may be wrong at first
// boot, and a CA dated by it would lock the cluster once time is right.
func authorityTemplate(name Name) *x509.Certificate {
	return &x509.Certificate{
		// The suffix tells clusters apart where both are in one trust store.
		Subject:               pkix.Name{CommonName: fmt.Sprintf("appliance %s %s", name, rand.Text()[:8])},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
}

func (s Store) checkAuthority(name Name) error {
	p, err := s.load(name)
	if err != nil {
		return err
	}
	if !p.cert.IsCA {
		return fmt.Errorf("%s is not a CA certificate", s.Cert(name))
	}
	return nil
}

func (s Store) checkServiceAccountKey() error {
	_, err := readKey(s.ServiceAccountKey())
	return err
}

// createServiceAccountKey uses RSA because RS256 is the one algorithm that
// every outside OIDC verifier must accept.
func (s Store) createServiceAccountKey() error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	return writeKey(s.ServiceAccountKey(), key)
}

func (s Store) checkEncryptionConfig() error {
	text, err := os.ReadFile(s.EncryptionConfig())
	if err != nil {
		return err
	}
	var config apiserverv1.EncryptionConfiguration
	// The decoder's error is dropped: it may quote the key.
	if json.Unmarshal(text, &config) != nil || len(config.Resources) == 0 {
		return fmt.Errorf("%s is damaged", s.EncryptionConfig())
	}
	return nil
}

// createEncryptionConfig uses secretbox: it is authenticated, unlike aescbc,
// and needs no new key every 200,000 writes, unlike aesgcm.
func (s Store) createEncryptionConfig() error {
	key := make([]byte, 32)
	if _, err := rand.Read(key); err != nil {
		return err
	}
	text, err := json.MarshalIndent(apiserverv1.EncryptionConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: apiserverv1.SchemeGroupVersion.String(), Kind: "EncryptionConfiguration"},
		Resources: []apiserverv1.ResourceConfiguration{{
			Resources: []string{"secrets"},
			Providers: []apiserverv1.ProviderConfiguration{{Secretbox: &apiserverv1.SecretboxConfiguration{
				Keys: []apiserverv1.Key{{Name: "key1", Secret: base64.StdEncoding.EncodeToString(key)}},
			}}},
		}},
	}, "", "  ")
	if err != nil {
		return err
	}
	return datadir.WriteFile(s.EncryptionConfig(), append(text, '\n'), 0o600)
}
