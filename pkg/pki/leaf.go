package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io/fs"
	"net"
	"slices"
	"time"
)

// maxBackdate lets machines whose clocks lag a little accept a new certificate.
const maxBackdate = time.Hour

func (l Leaf) template(now time.Time) *x509.Certificate {
	start := now.Add(-min(maxBackdate, l.Lifetime/10))
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: l.User, Organization: l.Groups},
		NotBefore:             start,
		NotAfter:              start.Add(l.Lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           l.Usages,
		BasicConstraintsValid: true,
	}
	for _, host := range sorted(l.Hosts) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// outdated gives the reason to issue leaf again, or "" if there is none.
func (s Store) outdated(leaf Leaf, signer pair, now time.Time) string {
	current, err := s.load(leaf.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return "missing"
	} else if err != nil {
		return "damaged"
	}
	have, want := current.cert, leaf.template(now)
	switch {
	case have.CheckSignatureFrom(signer.cert) != nil:
		return "signed by another CA"
	case have.Subject.CommonName != leaf.User,
		!slices.Equal(sorted(have.Subject.Organization), sorted(leaf.Groups)),
		!slices.Equal(have.ExtKeyUsage, leaf.Usages):
		return "identity changed"
	case !slices.Equal(have.DNSNames, want.DNSNames), !slices.EqualFunc(have.IPAddresses, want.IPAddresses, net.IP.Equal):
		return "names changed"
	case now.Before(have.NotBefore):
		return "dated in the future"
	case now.After(have.NotBefore.Add(have.NotAfter.Sub(have.NotBefore) / 3 * 2)):
		return "past two thirds of its life"
	}
	return ""
}

func sorted(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
