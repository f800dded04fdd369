package policy

import (
	"strings"
	"testing"
)

const (
	in, out = "policyTypes: [Ingress], ", "policyTypes: [Egress], "
	denyAll = "policyTypes: [Ingress, Egress]"
	web, db = "podSelector: {matchLabels: {app: web}}", "podSelector: {matchLabels: {app: db}}"
	ops     = "namespaceSelector: {matchLabels: {team: ops}}"
	blocks  = "{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.128/25, 192.0.2.64/30]}}, {ipBlock: {cidr: '2001:db8::/64', except: ['2001:db8::8000/113']}}"
)

func TestWhichPacketsPass(t *testing.T) {
	onNode(t, func() {
		enforce := enforcing(t, newWorld(t))
		// A semicolon parts policies.
		for _, c := range []struct{ name, specs, flows string }{
			{"no policy", "", "web>db:80 db>web:80/udp far>db:80 db>office:80 stranger>guest:80 fresh>node:80 node>fresh:80"},
			{"no ingress", in, "!web>db:80 !far>db:80/udp !office>web:80 db>guest:80 db>far:80/udp db>node:80 far>guest:80"},
			{"no egress", out, "!web>db:80 !db>far:80/udp !web>office:80 !web>node:80 guest>db:80 far>db:80/udp guest>node:80"},
			{"the node and the pod itself", denyAll, "node>db:80 node>db:80/udp db>db:80 office>node:80 office>far:80"},
			{"an empty rule", denyAll + ", ingress: [{}], egress: [{}]", "web>db:80 office>db:81/udp db>office:80"},
			{"rules of a type that is not listed", in + "ingress: [{}], egress: [{ports: [{port: 81}]}]", "web>db:80"},
			{"only the selected", in + db, "!web>db:80 db>web:80 web>far:80"},
			{"from pods", in + db + ", ingress: [{from: [{" + web + "}]}]", "web>db:80 web>db:81/udp !guest>db:80 !far>db:80 !office>db:80 !stranger>db:80"},
			{"from its namespace", in + "ingress: [{from: [{podSelector: {}}]}]", "web>db:80 db>web:80 !guest>db:80"},
			{"from a namespace", in + "ingress: [{from: [{" + ops + "}]}]", "guest>db:80 far>db:80 !web>db:80"},
			{"from all namespaces", in + "ingress: [{from: [{namespaceSelector: {}}]}]", "web>db:80 far>db:80 !office>db:80"},
			{"both selectors", in + "ingress: [{from: [{" + ops + ", " + web + "}]}]", "guest>db:80 !far>db:80 !web>db:80"},
			{"either selector", in + "ingress: [{from: [{" + ops + "}, {" + web + "}]}]", "far>db:80 web>db:80 !db>web:80"},
			{"expressions", in + "ingress: [{from: [{namespaceSelector: {}, podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}}]}]", "far>web:80 db>web:80 !guest>web:80"},
			{"a selector of nobody", in + "ingress: [{from: [{podSelector: {matchLabels: {app: none}}}]}]", "!web>db:80 !office>db:80"},
			{"a peer of an unknown kind", in + "ingress: [{from: [{}]}]", "!web>db:80 !office>db:80"},
			{"to pods", out + "egress: [{to: [{" + db + "}]}]", "web>db:80 !web>far:80 !db>web:80"},
			{"to a namespace", out + "egress: [{to: [{" + ops + "}], ports: [{port: 81}]}]", "web>far:81 web>guest:81 !web>far:80 !web>db:81"},
			{"from blocks", in + "ingress: [{from: [" + blocks + "]}]", "office>db:80 !stranger>db:80 !web>db:80"},
			{"to blocks", out + "egress: [{to: [" + blocks + "], ports: [{port: 80}]}]", "db>office:80 !db>office:81 !db>stranger:80 !db>far:80"},
			{"all but the pods", out + "egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.42.0.0/16]}}, {ipBlock: {cidr: '::/0', except: ['fd00:42::/48']}}]}]", "db>stranger:80 !db>far:80 !db>web:80"},
			{"an exception that another policy allows", out + "egress: [{to: [" + blocks + "]}];" + out + "egress: [{to: [{ipBlock: {cidr: 192.0.2.129/32}}, {ipBlock: {cidr: '2001:db8::8001/128'}}]}]", "db>office:80 db>stranger:80"},
			{"old spellings of a block", in + "ingress: [{from: [{ipBlock: {cidr: 192.000.002.009/25}}, {ipBlock: {cidr: '2001:DB8::9/120'}}]}]", "office>db:80 !stranger>db:80"},
			{"a port is TCP's", in + "ingress: [{ports: [{port: 80}]}]", "web>db:80 !web>db:81 !web>db:80/udp"},
			{"UDP", in + "ingress: [{ports: [{port: 80, protocol: UDP}]}]", "web>db:80/udp !web>db:81/udp !web>db:80"},
			{"SCTP", in + "ingress: [{ports: [{port: 80, protocol: SCTP}, {protocol: SCTP}]}]", "!web>db:80 !web>db:80/udp"},
			{"a whole protocol", in + "ingress: [{ports: [{protocol: UDP}]}]", "web>db:80/udp web>db:83/udp !web>db:80"},
			{"a range", out + "egress: [{ports: [{port: 81, endPort: 82}, {port: 80, endPort: 80, protocol: UDP}]}]", "!web>far:80 web>far:81 web>far:82 !web>far:83 web>far:80/udp !web>far:81/udp"},
			{"the pod's named port", in + "ingress: [{ports: [{port: http}]}]", "far>web:80 !far>web:81 far>db:81 !far>db:80 !far>db:82"},
			{"a name that a pod lacks", in + "ingress: [{ports: [{port: dns, protocol: UDP}, {port: http, protocol: UDP}]}]", "far>web:82/udp !far>web:80/udp !far>web:80 !far>db:82/udp !far>db:80"},
			{"the peer's named port", out + "egress: [{ports: [{port: http}]}]", "web>db:81 !web>db:80 web>far:82 !web>far:81 !web>guest:80 !web>office:80"},
			{"the named port of some peers", out + "egress: [{to: [{" + ops + "}], ports: [{port: http}]}]", "web>far:82 !web>db:81"},
			{"rules don't mix", in + "ingress: [{from: [{" + web + "}], ports: [{port: 80}]}, {from: [{" + ops + "}], ports: [{port: 81}]}]", "web>db:80 far>db:81 !web>db:81 !far>db:80"},
			{"policies add up", in + ";" + in + db + ", ingress: [{ports: [{port: 80}]}];" + in + "ingress: [{ports: [{port: 81}]}]", "far>db:80 far>db:81 !far>db:82 !far>web:80 far>web:81"},
			{"both ends must agree", out + web + ", egress: [{ports: [{port: 80}, {port: 81}]}];" + in + db + ", ingress: [{ports: [{port: 81}, {port: 82}]}]", "!web>db:80 web>db:81 !web>db:82"},
			{"an unknown address, with ingress", in + db, "!far>fresh:80 fresh>far:80 node>fresh:80"},
			{"an unknown address, with egress", out + db, "far>fresh:80 !fresh>far:80 !fresh>node:80"},
			{"no policy again", "", "far>db:80 db>far:80 fresh>far:80"},
		} {
			enforce(strings.FieldsFunc(c.specs, func(r rune) bool { return r == ';' })...)
			if err := flows(c.flows); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		}
	})
}
