package firewall

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// These follow libnftables-json(5).
type (
	nftObject struct{ Table, Chain, Rule, Set *nftItem }
	nftItem   struct {
		Family, Table, Chain, Name string
		Type, Flags                json.RawMessage
		Hook                       Hook
		Policy                     string
		Expr                       []nftStatement
		Elem                       json.RawMessage
	}
	// nftStatement has one key, its kind.
	nftStatement map[string]json.RawMessage
)

// UnmarshalJSON also accepts the plain text that nft prints for a statement with no JSON form.
func (s *nftStatement) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		*s = nftStatement{"text": nil}
		return nil
	}
	return json.Unmarshal(text, (*map[string]json.RawMessage)(s))
}

// parseNFT reads what `nft -j list ruleset` prints, for the tables that see IPv4.
func parseNFT(text []byte) (tables []Table, err error) {
	var ruleset struct{ Nftables []nftObject }
	if err := json.Unmarshal(text, &ruleset); err != nil {
		return nil, fmt.Errorf("reading nft's list of rules: %w", err)
	}
	for _, o := range ruleset.Nftables {
		if t := o.Table; t != nil && (t.Family == "ip" || t.Family == "inet") && !bytes.Contains(t.Flags, []byte("dormant")) {
			tables = append(tables, nftTable(t.Family, t.Name, ruleset.Nftables))
		}
	}
	return tables, nil
}

func nftTable(family, name string, objects []nftObject) Table {
	t, sets := Table{Family: family, Name: name}, nftSets{}
	inside := func(item *nftItem) bool { return item != nil && item.Family == family && item.Table == name }
	for _, o := range objects {
		if inside(o.Set) {
			sets["@"+o.Set.Name] = o.Set.Elem
		}
		if inside(o.Chain) {
			c := Chain{Name: o.Chain.Name, drops: o.Chain.Policy == "drop"}
			if string(o.Chain.Type) == `"filter"` {
				c.Hook = o.Chain.Hook
			}
			t.Chains = append(t.Chains, c)
		}
	}
	for _, o := range objects {
		if !inside(o.Rule) {
			continue
		}
		if c := t.chain(o.Rule.Chain); c != nil {
			c.rules = append(c.rules, sets.rules(o.Rule.Expr)...)
		}
		t.opaque = t.opaque || slices.ContainsFunc(o.Rule.Expr, func(s nftStatement) bool { return s["xt"] != nil })
	}
	return t
}

// rules converts a rule's statements into one rule, or into one rule for each element of a verdict map.
func (s nftSets) rules(statements []nftStatement) []rule {
	var r rule
	for _, statement := range statements {
		for kind, body := range statement {
			switch kind {
			case "counter", "log", "mangle", "continue":
			case "match":
				r.matches = append(r.matches, s.matches(body)...)
			case "vmap":
				return s.verdictMap(r.matches, body)
			case "xt":
				var extension struct{ Name string }
				_ = json.Unmarshal(body, &extension) // without a name it is unreadable
				if extension.Name == "REJECT" {
					r.action = drop
				} else if extension.Name != "comment" {
					r.matches = append(r.matches, match{})
				}
			default:
				if r.action, r.target = nftVerdict(kind, body); r.action == goOn {
					r.matches = append(r.matches, match{})
				}
			}
		}
	}
	return []rule{r}
}

// nftActions has the verdicts. After any other statement, the packet goes on.
var nftActions = map[string]action{"accept": accept, "drop": drop, "reject": drop, "return": goBack, "jump": jump, "goto": goTo}

func nftVerdict(kind string, body json.RawMessage) (action, string) {
	var to struct{ Target string }
	_ = json.Unmarshal(body, &to) // only two kinds have one
	return nftActions[kind], to.Target
}

func (s nftSets) verdictMap(before []match, body json.RawMessage) (rules []rule) {
	var vmap struct {
		Key  json.RawMessage
		Data struct{ Set [][2]json.RawMessage }
	}
	if json.Unmarshal(body, &vmap) != nil {
		// A named map may hold any verdict.
		return []rule{{matches: append(before, match{}), action: accept}}
	}
	for _, element := range vmap.Data.Set {
		r := rule{matches: slices.Concat(before, s.compare(vmap.Key, element[0], false))}
		var verdict nftStatement
		_ = json.Unmarshal(element[1], &verdict) // without one the packet goes on
		for kind, body := range verdict {
			r.action, r.target = nftVerdict(kind, body)
		}
		rules = append(rules, r)
	}
	return rules
}
