package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"k8s.io/client-go/util/keyutil"

	"appliance/pkg/datadir"
)

// pair is a certificate with its key.
type pair struct {
	cert *x509.Certificate
	key  crypto.Signer
}

func (s Store) load(name Name) (pair, error) {
	loaded, err := tls.LoadX509KeyPair(s.Cert(name), s.Key(name))
	if err != nil {
		return pair{}, fmt.Errorf("reading %s and its key: %w", s.Cert(name), err)
	}
	key, ok := loaded.PrivateKey.(crypto.Signer)
	if !ok {
		return pair{}, fmt.Errorf("%s is not a signing key", s.Key(name))
	}
	return pair{loaded.Leaf, key}, nil
}

// issue signs template with signer or, if that is nil, with its own key.
func (s Store) issue(name Name, template *x509.Certificate, signer *pair) error {
	key, err := s.EnsureKey(name)
	if err != nil {
		return err
	}
	if signer == nil {
		signer = &pair{template, key}
	}
	text, err := signer.sign(template, key.Public())
	if err != nil {
		return err
	}
	return datadir.WriteFile(s.Cert(name), text, 0o644)
}

func (p pair) sign(template *x509.Certificate, key crypto.PublicKey) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, p.cert, key, p.key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// EnsureKey makes a key if there is none, or it is damaged. A sound one is kept,
// so that a renewal changes one file and no reader can find the two out of step.
func (s Store) EnsureKey(name Name) (crypto.Signer, error) {
	key, err := readKey(s.Key(name))
	if _, unread := errors.AsType[*fs.PathError](err); err == nil || unread && !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	return key, writeKey(s.Key(name), key)
}

func readKey(path string) (crypto.Signer, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(text)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	key, ok := parsed.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("%s is not a signing key", path)
	}
	return key, nil
}

func writeKey(path string, key crypto.Signer) error {
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	return datadir.WriteFile(path, text, 0o600)
}
