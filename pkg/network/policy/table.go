package policy

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"sigs.k8s.io/knftables"
)

// table is one family's in the kernel.
type table struct {
	nft    knftables.Interface
	subnet netip.Prefix

	mu sync.Mutex
	// written is nil while there should be no table.
	written *ruleset
}

func familyOf(address netip.Addr) knftables.Family {
	if address.Is6() {
		return knftables.IPv6Family
	}
	return knftables.IPv4Family
}

func (t *table) exists(ctx context.Context) bool {
	chains, _ := t.nft.List(ctx, "chains") // it fails without the table
	return len(chains) > 0
}

// hold starts no program if the kernel has the rules.
func (t *table) hold(ctx context.Context, rules *ruleset) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.exists(ctx) == (rules != nil) && (rules == nil || reflect.DeepEqual(rules, t.written)) {
		t.written = rules
		return nil
	}
	return t.write(ctx, rules)
}

// repair puts back what a flush has taken. It needs no API.
func (t *table) repair(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.written == nil || t.exists(ctx) {
		return nil
	}
	return t.write(ctx, t.written)
}

// write replaces the table in one transaction, so each packet meets the old rules or the new.
func (t *table) write(ctx context.Context, rules *ruleset) error {
	tx := t.nft.NewTransaction()
	tx.Add(&knftables.Table{})
	tx.Delete(&knftables.Table{})
	if rules != nil {
		rules.addTo(tx, t.subnet)
	}
	err := t.nft.Run(ctx, tx)
	if err == nil {
		t.written = rules
	}
	return err
}

func (r *ruleset) addTo(tx *knftables.Transaction, subnet netip.Prefix) {
	ip, addressType := string(familyOf(subnet.Addr())), "ipv4_addr"
	if subnet.Addr().Is6() {
		addressType = "ipv6_addr"
	}
	chain := func(c *knftables.Chain, rules ...string) {
		tx.Add(c)
		for _, rule := range rules {
			tx.Add(&knftables.Rule{Chain: c.Name, Rule: rule})
		}
	}
	tx.Add(&knftables.Table{})
	for _, name := range slices.Sorted(maps.Keys(r.sets)) {
		tx.Add(&knftables.Set{Name: name, Type: addressType})
		for _, address := range r.sets[name] {
			tx.Add(&knftables.Element{Set: name, Key: []string{address.String()}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.chains)) {
		chain(&knftables.Chain{Name: name}, r.chains[name]...)
	}
	for _, d := range []direction{egress, ingress} {
		pods := string(d) + "-pods"
		tx.Add(&knftables.Map{Name: pods, Type: addressType + " : verdict"})
		for _, address := range slices.SortedFunc(maps.Keys(r.verdicts[d]), netip.Addr.Compare) {
			tx.Add(&knftables.Element{Map: pods, Key: []string{address.String()}, Value: []string{r.verdicts[d][address]}})
		}
		rules := []string{ip + " " + d.own() + " vmap @" + pods}
		// A pod that has just got its address must not be free until it is known.
		if r.inUse[d] {
			rules = append(rules, "drop")
		}
		chain(&knftables.Chain{Name: string(d)}, rules...)
	}

	const (
		answers = "ct state established,related accept"
		// The rules go by address, so a pod must keep to its own.
		forged = `iifname "veth*" fib saddr . iif oif missing drop`
	)
	leaving := `iifname "veth*" ` + ip + " saddr " + subnet.String() + " jump " + string(egress)
	hook := func(at knftables.BaseChainHook) *knftables.Chain {
		return &knftables.Chain{Name: string(at), Type: new(knftables.FilterType), Hook: &at, Priority: new(knftables.FilterPriority)}
	}
	chain(hook(knftables.ForwardHook), answers, forged, leaving, ip+" daddr "+subnet.String()+" jump "+string(ingress))
	input := []string{answers, forged, leaving}
	if subnet.Addr().Is6() {
		input = slices.Insert(input, 0, "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept", "ip6 saddr { ::, fe80::/10 } accept")
	}
	chain(hook(knftables.InputHook), input...)
}
