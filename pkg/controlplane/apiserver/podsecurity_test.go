package apiserver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPodSecurityFollowsTheOptions(t *testing.T) {
	configuring := func(plugin string) string {
		file := filepath.Join(t.TempDir(), "admission.yaml")
		text := "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: [{name: " + plugin + ", configuration: {kind: Any}}]\n"
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return "admission-control-config-file=" + file
	}
	for _, row := range []struct {
		allow                *bool
		disabled, extra      string
		baseline, privileged bool
	}{
		{nil, "", "", true, true},
		{new(true), "", "", false, true},
		{new(false), "", "", true, false},
		{nil, "", "allow-privileged=true", false, true},
		{nil, "", "allow-privileged", false, true},
		{new(true), "", "profiling=false,allow-privileged=false", true, false},
		{nil, "PodSecurity", "", false, false},
		{nil, "", "disable-admission-plugins=Priority,PodSecurity", false, false},
		{new(true), "PodSecurity", "", false, true},
		{nil, "", configuring("PodSecurity"), false, true},
		{new(false), "", configuring("PodSecurity"), false, false},
		{nil, "", configuring("EventRateLimit"), true, true},
	} {
		got, err := PodSecurityOf(row.allow, strings.Fields(row.disabled), strings.Fields(row.extra))
		if err != nil || got.Baseline != row.baseline || (got.NoPrivileged == "") != row.privileged {
			t.Errorf("%+v gives %+v, %v", row, got, err)
		}
	}
}
