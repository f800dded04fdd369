package router

import (
	"cmp"
	"crypto/tls"
	"net"
	"path"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// table is never changed once requests use it.
type table struct {
	// routes and certificates are by host, which may be *.DOMAIN, or empty for any.
	routes       map[string][]route
	certificates map[string][]*tls.Certificate
	fallback     *backend
}

type route struct {
	path    string
	isExact bool
	to      *backend
}

// newTable takes the oldest Ingress first, which wins where two say the same. certificate may give nil.
func newTable(ingresses []*networkingv1.Ingress, backends *backends, certificate func(types.NamespacedName) *tls.Certificate) *table {
	t := &table{routes: map[string][]route{}, certificates: map[string][]*tls.Certificate{}}
	for _, ingress := range ingresses {
		for _, rule := range ingress.Spec.Rules {
			for _, p := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
				r := route{p.Path, ptr.Deref(p.PathType, "") == networkingv1.PathTypeExact, backends.of(ingress, p.Backend)}
				if !r.isExact {
					r.path = strings.TrimRight(r.path, "/")
				}
				t.routes[rule.Host] = append(t.routes[rule.Host], r)
			}
		}
		for _, entry := range ingress.Spec.TLS {
			t.addCertificate(ingress, entry.Hosts, certificate(types.NamespacedName{Namespace: ingress.Namespace, Name: entry.SecretName}))
		}
	}
	// Default backends come after all rules: one with hosts gets what is left of those, and one without what is left of all.
	for _, ingress := range ingresses {
		if ingress.Spec.DefaultBackend == nil {
			continue
		}
		to := backends.of(ingress, *ingress.Spec.DefaultBackend)
		for _, rule := range ingress.Spec.Rules {
			t.routes[rule.Host] = append(t.routes[rule.Host], route{to: to})
		}
		if len(ingress.Spec.Rules) == 0 {
			t.fallback = cmp.Or(t.fallback, to)
		}
	}
	for _, routes := range t.routes {
		slices.SortStableFunc(routes, func(a, b route) int { return b.rank() - a.rank() })
	}
	return t
}

// rank puts a longer path first, and of two that are as long the exact one.
func (r route) rank() int {
	if r.isExact {
		return 2*len(r.path) + 1
	}
	return 2 * len(r.path)
}

func (t *table) addCertificate(ingress *networkingv1.Ingress, hosts []string, certificate *tls.Certificate) {
	if certificate == nil {
		return
	}
	if len(hosts) == 0 {
		for _, rule := range ingress.Spec.Rules {
			hosts = append(hosts, rule.Host)
		}
	}
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	for _, host := range hosts {
		t.certificates[host] = append(t.certificates[host], certificate)
	}
}

// keysFor lists the hosts that stand for a name, the closest first.
func keysFor(host string) []string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if label, domain, found := strings.Cut(host, "."); found && label != "" {
		return []string{host, "*." + domain, ""}
	}
	return []string{host, ""}
}

// resolved is what counts, as a backend may take /public/../admin for /admin.
func resolved(requested string) string {
	clean := path.Clean("/" + requested)
	if strings.HasSuffix(requested, "/") && clean != "/" {
		clean += "/"
	}
	return clean
}

// find gives nil if no rule matches.
func (t *table) find(host, requested string) *backend {
	clean := resolved(requested)
	for _, key := range keysFor(host) {
		for _, r := range t.routes[key] {
			if rest, found := strings.CutPrefix(clean, r.path); found && (rest == "" || !r.isExact && rest[0] == '/') {
				return r.to
			}
		}
	}
	return t.fallback
}

// certificateFor gives nil if no Ingress has one for the name.
func (t *table) certificateFor(hello *tls.ClientHelloInfo) *tls.Certificate {
	for _, key := range keysFor(hello.ServerName) {
		if all := t.certificates[key]; len(all) > 0 {
			return all[max(0, slices.IndexFunc(all, func(c *tls.Certificate) bool { return hello.SupportsCertificate(c) == nil }))]
		}
	}
	return nil
}
