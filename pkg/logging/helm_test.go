package logging

import (
	"bytes"
	stdlog "log"
	"slices"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common/util"
)

func TestHelmsRemarksOnValuesAreNotLogged(t *testing.T) {
	var out bytes.Buffer
	remark := func() {
		util.CoalesceTables(map[string]any{"a": map[string]any{}}, map[string]any{"a": "hush"})
	}
	stdlog.SetOutput(&out)
	if remark(); !bytes.Contains(out.Bytes(), []byte("hush")) {
		t.Fatalf("Helm no longer quotes the value: %s", &out)
	}
	out.Reset()
	capture(t, New(&out, Options{JSON: true, Debug: true}), nil, nil)
	remark()
	stdlog.Print("another's")
	if got := lines(t, &out); !slices.Equal(got, []line{{"debug", "another's", "kubernetes", ""}}) {
		t.Errorf("got %v", got)
	}
}
