package kubelet

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNodeIP(t *testing.T) {
	for list, want := range map[string]string{
		"192.0.2.1":                         "192.0.2.1",
		"192.0.2.1 192.0.2.2":               "192.0.2.1",
		"2001:db8::1 192.0.2.1 2001:db8::2": "192.0.2.1,2001:db8::1",
	} {
		var addresses []netip.Addr
		for address := range strings.FieldsSeq(list) {
			addresses = append(addresses, netip.MustParseAddr(address))
		}
		if got := nodeIP(addresses, false); got != want {
			t.Errorf("%s: got %s", list, got)
		}
	}
}

func TestOnlyThisRunsReportCounts(t *testing.T) {
	start := time.Unix(1000, 900e6)
	for name, test := range map[string]struct {
		status        corev1.ConditionStatus
		reported, now int64
		ready         bool
	}{
		"in the second of the start":   {corev1.ConditionTrue, 1000, 1001, true},
		"by the last run":              {corev1.ConditionTrue, 990, 1001, false},
		"not ready":                    {corev1.ConditionFalse, 1001, 1001, false},
		"after the clock was set back": {corev1.ConditionTrue, 500, 501, true},
	} {
		err := checkReady([]corev1.NodeCondition{
			{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Unix(2000, 0)},
			{Type: corev1.NodeReady, Status: test.status, LastHeartbeatTime: metav1.Unix(test.reported, 0)},
		}, start, time.Unix(test.now, 0))
		if (err == nil) != test.ready {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
