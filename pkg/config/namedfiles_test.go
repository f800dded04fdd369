package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestNamedFiles(t *testing.T) {
	c := Default()
	c.API.ServingKey, c.API.AuditPolicy, c.Snapshots.Dir = "/srv/tls.key", "/srv/audit.yaml", "/srv/snapshots"
	c.Args.APIServer = ArgList{"v=2,admission-control-config-file=/srv/admission.yaml,oidc-ca-file=/srv/ca.pem", "audit-log-path=/srv/audit.log"}
	got := c.NamedFiles()
	if slices.Sort(got); !slices.Equal(got, []string{DefaultRegistries, "/srv/admission.yaml", "/srv/audit.yaml", "/srv/ca.pem", "/srv/tls.key"}) {
		t.Error(got)
	}
}

func TestSecretFiles(t *testing.T) {
	dir, flags, getenv := input{files: map[string]string{
		"config.yaml":              "\ufefftoken: a-token-of-some-length\r\n",
		"config.yaml.d/flags.yaml": "kubelet-arg: [a=b]",
		"config.yaml.d/open.yaml":  "# token: none\ntoken-file: ../token\netcd-snapshot-passphrase-file: ../passphrase",
		"config.yaml.d/s3.yaml":    "etcd-s3-secret-key: hush",
	}}.prepare(t)
	c, err := Load(flags, getenv)
	c.File = filepath.Join(dir, "config.yaml")
	var got []string
	for _, path := range c.SecretFiles() {
		if name, isOwn := strings.CutPrefix(path, dir+"/"); isOwn {
			got = append(got, name)
		}
	}
	if err != nil || !slices.Equal(got, []string{"config.yaml", "config.yaml.d/flags.yaml", "config.yaml.d/s3.yaml", "token", "passphrase"}) {
		t.Error(got, err)
	}
}
