package join

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/cluster-bootstrap/token/jws"

	"appliance/pkg/join/token"
	"appliance/pkg/pki"
)

// serverName is in every server's certificate, and the cluster's CA signs it for
// no one else. So an agent may reach its server by any name or address.
const serverName = "kubernetes.default.svc"

// verify settles whether the other end is a server of the right cluster, and
// whether the token is that cluster's. It gives the CA to keep, in PEM.
func (a Agent) verify(answer welcome, server *x509.Certificate) (trusted string, ownsToken bool, err error) {
	offered, err := cert.ParseCertsPEM([]byte(answer.CA))
	if err != nil {
		return "", false, fmt.Errorf("it sent no CA: %w", err)
	}
	// A hash vouches for one certificate, so any after it are dropped.
	ca := offered[0]
	if a.Token.CAHash != "" {
		ownsToken = a.Token.CAHash == token.Hash(ca)
	} else if a.Token.ID != "" {
		ownsToken = slices.ContainsFunc(answer.Signatures, func(signature string) bool {
			return jws.DetachedTokenIsValid(signature, answer.CA, a.Token.ID, a.Token.Secret)
		})
	}
	if err := a.checkCluster(ca, ownsToken); err != nil {
		return "", false, err
	}

	roots := x509.NewCertPool()
	roots.AddCert(ca)
	_, err = server.Verify(x509.VerifyOptions{Roots: roots, DNSName: serverName})
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "", false, fmt.Errorf("its certificate is valid from %s to %s, and this machine's clock says %s; set the clock that is wrong, or restart the server",
			server.NotBefore.Format(time.RFC3339), server.NotAfter.Format(time.RFC3339), time.Now().UTC().Format(time.RFC3339))
	} else if err != nil {
		return "", false, Refusal(fmt.Sprintf("it names the right CA, but has no server's certificate from it (%v); check --join, and that nothing on the way opens TLS", err))
	}
	text, err := cert.EncodeCertificates(ca)
	return string(text), ownsToken, err
}

func (a Agent) checkCluster(ca *x509.Certificate, ownsToken bool) error {
	switch {
	case a.HasJoined:
		own, err := a.PKI.Certificate(pki.ClusterCA)
		if err != nil && !ownsToken {
			return Refusal(fmt.Sprintf("the server can't be verified: %v; give a --token to fetch the CA again", err))
		}
		if err == nil && token.Hash(own) != token.Hash(ca) {
			return Refusal("the server has a different cluster's CA than the one this machine joined; correct --join or, to move the machine, remove its data directory and reboot it")
		}
		return nil
	case ownsToken:
		return nil
	case a.Token.CAHash != "":
		return Refusal("the server has a different cluster's CA than the token names, so the token was not sent; check --join, or " + newToken)
	}
	return Refusal("the token is wrong, or another cluster's: the server can't prove that it knows it, so it was not sent; give the server's own --token, or " + newToken)
}
