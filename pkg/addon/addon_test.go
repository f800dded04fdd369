package addon

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestBuiltinsAreStrictlyValidAndFilledIn(t *testing.T) {
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for pattern, want := range map[string]string{"bootstrap/*.yaml": `"clusterIP":"10.9.0.10"`, "*.yaml": "kubernetes edge.test in-addr.arpa"} {
		objects, err := builtin(pattern, Values{DNS: netip.MustParseAddr("10.9.0.10"), Domain: "edge.test"})
		if err != nil {
			t.Fatal(err)
		}
		var all strings.Builder
		for _, o := range objects {
			text, err := o.MarshalJSON()
			if err == nil {
				_, _, err = decoder.Decode(text, nil, nil)
			}
			if err != nil {
				t.Errorf("%s: %v", o, err)
			}
			all.Write(text)
		}
		if !strings.Contains(all.String(), want) {
			t.Errorf("%s lacks %s", pattern, want)
		}
	}
}

func TestCovers(t *testing.T) {
	for _, test := range []struct {
		live, want string
		covers     bool
	}{
		{`{"a":1,"defaulted":2}`, `{"a":1}`, true},
		{`{"l":[{"a":1,"defaulted":2}]}`, `{"l":[{"a":1}]}`, true},
		{`{}`, `{"l":[]}`, true},
		{`{"a":2}`, `{"a":1}`, false},
		{`{}`, `{"m":{}}`, false},
		{`{"m":{"a":1}}`, `{"m":"a"}`, false},
		{`{"m":"a"}`, `{"m":{"a":1}}`, false},
		{`{"l":["get","list"]}`, `{"l":["get"]}`, false},
	} {
		var both [2]any
		if err := json.Unmarshal([]byte("["+test.live+","+test.want+"]"), &both); err != nil {
			t.Fatal(err)
		}
		if got := covers(both[0], both[1]); got != test.covers {
			t.Errorf("covers(%s, %s) = %t", test.live, test.want, got)
		}
	}
}
