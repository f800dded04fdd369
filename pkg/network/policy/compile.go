package policy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"appliance/pkg/network/nftable"
	"appliance/pkg/network/pods"
)

// direction is one way that a local pod's packets go.
type direction struct {
	name string
	// own is the packet field that holds the local pod's address, and peer the field that holds the other side's.
	own, peer string
}

var (
	ingress = direction{name: "ingress", own: "daddr", peer: "saddr"}
	egress  = direction{name: "egress", own: "saddr", peer: "daddr"}
)

// ruleset is the part of a table that depends on the cluster. Sets and chains are named after what they hold.
type ruleset struct {
	subnet netip.Prefix
	sets   map[string][]netip.Addr
	chains map[string][]string
	// verdicts has an nftables verdict for each of the node's pods.
	verdicts map[direction]map[netip.Addr]string
	// inUse is true if any policy has the direction.
	inUse map[direction]bool
	// api, if set, is a Service's address that all pods may reach.
	api netip.Addr
}

// isolation returns the rules to use while policies can't be read. Pods may still reach the API, as one of them may be
// a webhook that has to approve the binding that lets us read policies.
func isolation(subnet netip.Prefix, api netip.Addr) *ruleset {
	r := &ruleset{subnet: subnet, inUse: map[direction]bool{ingress: true, egress: true}}
	if api.Is6() == subnet.Addr().Is6() {
		r.api = api
	}
	return r
}

// permit is an ingress or an egress rule.
type permit struct {
	peers []networkingv1.NetworkPolicyPeer
	ports []networkingv1.NetworkPolicyPort
}

func permitsOf(p *networkingv1.NetworkPolicy, d direction) (all []permit, applies bool) {
	if d == ingress {
		for _, rule := range p.Spec.Ingress {
			all = append(all, permit{rule.From, rule.Ports})
		}
		return all, slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
	}
	for _, rule := range p.Spec.Egress {
		all = append(all, permit{rule.To, rule.Ports})
	}
	return all, slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
}

// world is all the state that the rules depend on.
type world struct {
	policies   []*networkingv1.NetworkPolicy
	pods       []*corev1.Pod
	namespaces []*corev1.Namespace
	links      []pods.Link
}

type compiler struct {
	ruleset
	directory
	ip string
}

// compile returns the rules for one subnet, or nil if the cluster has no policy.
func compile(w world, subnet netip.Prefix) *ruleset {
	if len(w.policies) == 0 {
		return nil
	}
	c := compiler{directory: newDirectory(w, subnet), ip: string(nftable.FamilyOf(subnet.Addr())), ruleset: ruleset{
		subnet: subnet, sets: map[string][]netip.Addr{}, chains: map[string][]string{},
		verdicts: map[direction]map[netip.Addr]string{ingress: {}, egress: {}}, inUse: map[direction]bool{},
	}}
	for _, d := range []direction{ingress, egress} {
		allowed := map[netip.Addr][]string{}
		for _, p := range w.policies {
			c.addPolicy(p, d, allowed)
		}
		for _, m := range c.local {
			if rules, isIsolated := allowed[m.address]; isIsolated {
				// A pod reaches itself by way of a Service too.
				c.verdicts[d][m.address] = "goto " + c.chain(append(rules, fmt.Sprint(c.ip, " ", d.peer, " ", m.address, " return"), "drop"))
			} else {
				c.verdicts[d][m.address] = "return"
			}
		}
	}
	return &c.ruleset
}

// addPolicy adds to the rules of the local pods that it selects.
func (c compiler) addPolicy(p *networkingv1.NetworkPolicy, d direction, allowed map[netip.Addr][]string) {
	permits, applies := permitsOf(p, d)
	if !applies {
		return
	}
	c.inUse[d] = true
	var selected []member
	selector := selectorOf(&p.Spec.PodSelector)
	for _, m := range c.local {
		switch {
		case m.namespace != p.Namespace:
		case m.pod == nil:
			// The pod's labels are not known yet, so it is isolated.
			allowed[m.address] = nil
		case selector.Matches(labels.Set(m.pod.Labels)):
			selected = append(selected, m)
			if _, isolated := allowed[m.address]; !isolated {
				allowed[m.address] = nil
			}
		}
	}
	if len(selected) == 0 {
		return
	}
	for _, one := range permits {
		peers := c.peersOf(one.peers, p.Namespace)
		shared := c.matches(d, peers, one.ports)
		for _, m := range selected {
			allowed[m.address] = append(allowed[m.address], shared...)
			for _, port := range one.ports {
				if own := numbersOf(port, m.pod); d == ingress && len(own) > 0 {
					allowed[m.address] = append(allowed[m.address], c.matches(d, peers, own)...)
				}
			}
		}
	}
}

// matches returns the rules for some peers and ports. It resolves named ports only for egress, where they are the
// peer's.
func (c compiler) matches(d direction, peers peerGroup, ports []networkingv1.NetworkPolicyPort) (rules []string) {
	if len(ports) == 0 {
		for _, peer := range c.addressMatches(d, peers) {
			rules = append(rules, peer+"return")
		}
	}
	for _, port := range ports {
		if !isNamed(port) {
			for _, peer := range c.addressMatches(d, peers) {
				rules = append(rules, peer+portMatch(port)+"return")
			}
		}
		if d == egress && (isNamed(port) || coversDNS(port)) {
			byPort := map[string][]netip.Addr{}
			for _, m := range c.all {
				if peers.has(m.address) {
					for _, numbered := range numbersOf(port, m.pod) {
						byPort[portMatch(numbered)] = append(byPort[portMatch(numbered)], m.address)
					}
				}
			}
			for _, match := range slices.Sorted(maps.Keys(byPort)) {
				rules = append(rules, c.setMatch(d, byPort[match])+match+"return")
			}
		}
	}
	return rules
}

// addressMatches returns the matches for the peers' addresses. Each is empty, or ends in a space.
func (c compiler) addressMatches(d direction, peers peerGroup) (all []string) {
	if peers.everyone {
		return []string{""}
	}
	if len(peers.pods) > 0 {
		all = append(all, c.setMatch(d, peers.pods))
	}
	for _, b := range peers.blocks {
		match := fmt.Sprint(c.ip, " ", d.peer, " ", b.within, " ")
		for _, except := range b.except {
			match += fmt.Sprint(c.ip, " ", d.peer, " != ", except, " ")
		}
		all = append(all, match)
	}
	return all
}

func (c compiler) setMatch(d direction, addresses []netip.Addr) string {
	name := fmt.Sprintf("peers-%.10x", sha256.Sum256(fmt.Append(nil, addresses)))
	c.sets[name] = addresses
	return fmt.Sprint(c.ip, " ", d.peer, " @", name, " ")
}

func (c compiler) chain(rules []string) string {
	name := fmt.Sprintf("pod-%.10x", sha256.Sum256([]byte(strings.Join(rules, "\n"))))
	c.chains[name] = rules
	return name
}

func isNamed(port networkingv1.NetworkPolicyPort) bool {
	return port.Port != nil && port.Port.Type == intstr.String
}

func portMatch(port networkingv1.NetworkPolicyPort) string {
	protocol := strings.ToLower(string(ptr.Deref(port.Protocol, corev1.ProtocolTCP)))
	switch {
	case port.Port == nil:
		return "meta l4proto " + protocol + " "
	case port.EndPort != nil && *port.EndPort > port.Port.IntVal:
		return fmt.Sprintf("%s dport %d-%d ", protocol, port.Port.IntVal, *port.EndPort)
	}
	return fmt.Sprintf("%s dport %d ", protocol, port.Port.IntVal)
}

// numbersOf resolves a named port to the pod's port numbers. For a numeric port, it returns what dnsTarget adds.
func numbersOf(port networkingv1.NetworkPolicyPort, pod *corev1.Pod) (all []networkingv1.NetworkPolicyPort) {
	if !isNamed(port) || pod == nil {
		return dnsTarget(port, pod)
	}
	for _, container := range pod.Spec.Containers {
		for _, own := range container.Ports {
			if own.Name == port.Port.StrVal && own.Protocol == ptr.Deref(port.Protocol, corev1.ProtocolTCP) {
				all = append(all, networkingv1.NetworkPolicyPort{Protocol: port.Protocol, Port: new(intstr.FromInt32(own.ContainerPort))})
			}
		}
	}
	return all
}

// selectorOf parses a selector. A nil selector matches everything, and an invalid one matches nothing.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}
