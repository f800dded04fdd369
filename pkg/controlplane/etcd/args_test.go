package etcd

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
)

func TestExtraFlagsTakeEffect(t *testing.T) {
	items := []string{
		"quota-backend-bytes=4096,heartbeat-interval=200", "election-timeout=2000", "watch-progress-notify-interval=1s", "max-concurrent-streams=7",
		"cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "feature-gates=InitialCorruptCheck=true",
	}
	for _, item := range items {
		if err := CheckArg(item); err != nil {
			t.Error(err)
		}
	}
	c, err := Options{Extra: items}.config()
	if err != nil || CheckArgs(items) != nil || c.QuotaBackendBytes != 4096 || c.TickMs != 200 || c.WatchProgressNotifyInterval != time.Second ||
		c.MaxConcurrentStreams != 7 || len(c.CipherSuites) != 2 || !c.ServerFeatureGate.Enabled("InitialCorruptCheck") {
		t.Errorf("got %+v, %v, %v", c, err, CheckArgs(items))
	}
}

func TestUnfitFlagsAreRefused(t *testing.T) {
	for item, want := range map[string]string{
		"quota-backend-byte=1":                "did you mean quota-backend-bytes?",
		"snapshot-count=many":                 "invalid argument",
		"listen-client-urls=http://0.0.0.0:1": "stays on loopback",
		"client-cert-auth=false":              "makes and renews",
		"force-new-cluster":                   "membership",
		"feature-gates=NoSuchGate=true":       "NoSuchGate",
	} {
		if err := CheckArg(item); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", item, err)
		}
	}
	if err := CheckArgs([]string{"heartbeat-interval=500"}); !strings.Contains(fmt.Sprint(err), "election-timeout") {
		t.Errorf("got %v", err)
	}
}

// etcd's flags bring defaults of their own.
func TestTheFlagsChangeNoDefaultThatCounts(t *testing.T) {
	plain, flagged := embed.NewConfig(), embed.NewConfig()
	flagSets(flagged)
	a, b := reflect.ValueOf(*plain), reflect.ValueOf(*flagged)
	for i := range a.NumField() {
		if field := a.Type().Field(i); field.IsExported() && field.Name != "ServerFeatureGate" &&
			!reflect.DeepEqual(a.Field(i).Interface(), b.Field(i).Interface()) {
			t.Errorf("%s: %+v becomes %+v", field.Name, a.Field(i), b.Field(i))
		}
	}
}
