package cluster

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func decode(t *testing.T, metadata, spec string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"v1","kind":"K","metadata":%s,"spec":%s}`, metadata, spec)); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestIntact(t *testing.T) {
	const port80 = `{"f:l":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:port":{}}}}`
	for name, test := range map[string]struct {
		want, live, ours string
		intact           bool
	}{
		"a rewritten value":       {`{"cpu":0.5}`, `{"cpu":"500m"}`, `{"f:cpu":{}}`, true},
		"a dropped false":         {`{"on":false}`, `{}`, `{"f:on":{}}`, true},
		"another's field":         {`{"a":1}`, `{"a":1,"b":2}`, `{"f:a":{}}`, true},
		"another's item":          {`{"l":[{"port":80}]}`, `{"l":[{"port":1,"protocol":"TCP"},{"port":80,"protocol":"TCP"}]}`, port80, true},
		"a set":                   {`{"l":["a"]}`, `{"l":["a","b"]}`, `{"f:l":{"v:\"a\"":{}}}`, true},
		"a whole list":            {`{"l":["a"]}`, `{"l":["a"]}`, `{"f:l":{}}`, true},
		"an empty map":            {`{"m":{}}`, `{}`, `{"f:m":{}}`, true},
		"a field that was taken":  {`{"a":1,"b":1}`, `{"a":1,"b":2}`, `{"f:a":{}}`, false},
		"an item that was taken":  {`{"l":[{"port":80},{"port":81}]}`, `{"l":[{"port":80,"protocol":"TCP"}]}`, port80, false},
		"an item's twin":          {`{"l":[{"port":80},{"port":80,"protocol":"TCP"}]}`, `{"l":[{"port":80,"protocol":"TCP"}]}`, port80, false},
		"a map that was emptied":  {`{"m":{"a":1}}`, `{"m":{}}`, `{"f:m":{}}`, false},
		"a list that was emptied": {`{"l":[{"port":80}]}`, `{"l":[]}`, `{"f:l":{}}`, false},
	} {
		live := decode(t, `{"managedFields":[{"manager":"appliance","operation":"Apply","fieldsV1":{"f:metadata":{},"f:spec":`+test.ours+`}}]}`, test.live)
		if got := intact(live, decode(t, `{"name":"a"}`, test.want)); got != test.intact {
			t.Errorf("%s: intact is %t", name, got)
		}
	}
}
