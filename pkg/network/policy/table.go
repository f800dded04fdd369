package policy

import (
	"maps"
	"net/netip"
	"slices"

	"sigs.k8s.io/knftables"

	"appliance/pkg/network/nftable"
)

// table is the kernel's table for one address family.
type table struct {
	*nftable.Table[ruleset]
	subnet netip.Prefix
}

func newTable(subnet netip.Prefix) (table, error) {
	t, err := nftable.New[ruleset](nftable.FamilyOf(subnet.Addr()), Table)
	return table{t, subnet}, err
}

// AddTo writes the whole table.
func (r ruleset) AddTo(tx *knftables.Transaction) {
	family := nftable.FamilyOf(r.subnet.Addr())
	ip := string(family)
	for _, name := range slices.Sorted(maps.Keys(r.sets)) {
		nftable.PutSet(tx, family, name, r.sets[name])
	}
	for _, name := range slices.Sorted(maps.Keys(r.chains)) {
		nftable.PutChain(tx, &knftables.Chain{Name: name}, r.chains[name]...)
	}
	for _, d := range []direction{egress, ingress} {
		pods := d.name + "-pods"
		tx.Add(&knftables.Map{Name: pods, Type: nftable.AddressType(family) + " : verdict"})
		for _, address := range slices.SortedFunc(maps.Keys(r.verdicts[d]), netip.Addr.Compare) {
			tx.Add(&knftables.Element{Map: pods, Key: []string{address.String()}, Value: []string{r.verdicts[d][address]}})
		}
		rules := []string{ip + " " + d.own + " vmap @" + pods}
		if d == egress && r.api.IsValid() {
			rules = append(rules, "ct original "+ip+" daddr "+r.api.String()+" return")
		}
		// A pod that has just got its address is blocked until it is in the map.
		if r.inUse[d] {
			rules = append(rules, "drop")
		}
		nftable.PutChain(tx, &knftables.Chain{Name: d.name}, rules...)
	}

	const (
		answers = "ct state established,related accept"
		// The rules match on addresses, so a pod must not forge one. Before Linux 5.19, only prerouting can check this.
		forged = `iifname "veth*" fib saddr . iif oif missing drop`
	)
	leaving := `iifname "veth*" ` + ip + " saddr " + r.subnet.String() + " jump " + egress.name
	prerouting, input := []string{answers, forged}, []string{answers, leaving}
	if family == knftables.IPv6Family {
		prerouting = slices.Insert(prerouting, 0, "ip6 saddr { ::, fe80::/10 } accept")
		input = slices.Insert(input, 0, "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept")
	}
	nftable.PutChain(tx, nftable.Filter(knftables.PreroutingHook), prerouting...)
	nftable.PutChain(tx, nftable.Filter(knftables.ForwardHook), answers, leaving, ip+" daddr "+r.subnet.String()+" jump "+ingress.name)
	nftable.PutChain(tx, nftable.Filter(knftables.InputHook), input...)
}
