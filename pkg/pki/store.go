package pki

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"appliance/pkg/datadir"
)

// Store is the directory that holds a machine's keys and certificates.
type Store string

func (s Store) file(name Name, extension string) string {
	return filepath.Join(string(s), string(name)+extension)
}

// Cert is the path of a certificate.
func (s Store) Cert(name Name) string { return s.file(name, ".crt") }

// Key is the path of a certificate's private key.
func (s Store) Key(name Name) string { return s.file(name, ".key") }

// ServiceAccountKey is the path of the key that signs service-account tokens.
func (s Store) ServiceAccountKey() string { return s.Key("service-account") }

// EncryptionConfig is the path of the file that holds the key for Secrets.
func (s Store) EncryptionConfig() string { return s.file("encryption", ".json") }

// Issued tells of a certificate that Ensure wrote, and why.
type Issued struct {
	Name   Name
	Reason string
}

// Ensure brings the store in line with leaves, and may be interrupted anywhere.
//
// A leaf that is missing, damaged, out of date or due for renewal is issued
// again. The roots (the CAs, and the keys for tokens and Secrets) can't be
// replaced without cutting off a cluster's nodes and data, so they are only
// ever made while hasData is false.
func (s Store) Ensure(leaves []Leaf, hasData bool, now time.Time) ([]Issued, error) {
	if err := datadir.MakeDir(string(s), 0o700); err != nil {
		return nil, err
	}
	for _, r := range s.roots() {
		err := r.check()
		switch {
		case err == nil:
		case hasData:
			return nil, fmt.Errorf("%w; this cluster's data depends on it, so it is not replaced: restore %s from a backup", err, s)
		case errors.Is(err, fs.ErrNotExist):
			if err := r.create(); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("%w; mend it, or remove %s to have a new one made", err, s)
		}
	}

	var issued []Issued
	for _, leaf := range leaves {
		signer, err := s.load(leaf.Signer)
		if err != nil {
			return issued, err
		}
		if reason := s.outdated(leaf, signer, now); reason != "" {
			if err := s.issue(leaf.Name, leaf.template(now), &signer); err != nil {
				return issued, fmt.Errorf("issuing %s: %w", leaf.Name, err)
			}
			issued = append(issued, Issued{leaf.Name, reason})
		}
	}
	return issued, nil
}
