package registries

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"appliance/pkg/datadir"
)

// containerd takes the first directory that has the host or _default, so the two must lie apart.
const (
	namedDir = "named"
	otherDir = "other"
)

// SearchPath puts what WriteHosts leaves in root around containerd's own
// config_path: a registry that is named beats that, and * comes last.
func SearchPath(root, own string) string {
	return strings.Join([]string{filepath.Join(root, namedDir), own, filepath.Join(root, otherDir)}, string(filepath.ListSeparator))
}

// HasHosts tells whether WriteHosts has anything to write. Credentials are not in those files.
func (r Registries) HasHosts() bool { return len(r.hosts()) > 0 }

// WriteHosts replaces all that is in root with containerd's hosts.toml files.
func (r Registries) WriteHosts(root string) error {
	if err := os.RemoveAll(root); err != nil {
		return err
	}
	for _, registry := range r.hosts() {
		dir := filepath.Join(root, namedDir, registry)
		if registry == anyHost {
			dir = filepath.Join(root, otherDir, "_default")
		}
		text, err := r.hostsFile(registry)
		if err == nil {
			err = datadir.MakeDir(dir, 0o700)
		}
		if err == nil {
			err = datadir.WriteFile(filepath.Join(dir, "hosts.toml"), text, 0o600)
		}
		if err != nil {
			return fmt.Errorf("writing the mirrors of %s: %w", registry, err)
		}
	}
	return nil
}

func (r Registries) hosts() []string {
	hosts := slices.Collect(maps.Keys(r.Mirrors))
	for host, c := range r.Configs {
		if c.TLS == (TLS{}) {
			continue
		}
		if hosts = append(hosts, host); serverOf(host) == serverOf("docker.io") {
			hosts = append(hosts, "docker.io")
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// hostTable is the part of containerd's that we set. Its own type is private.
type hostTable struct {
	Capabilities []string    `toml:"capabilities,omitempty"`
	OverridePath bool        `toml:"override_path,omitempty"`
	CA           string      `toml:"ca,omitempty"`
	Client       [][2]string `toml:"client,omitempty"`
	SkipVerify   bool        `toml:"skip_verify,omitempty"`
}

// hostsFile names no server, so containerd tries the registry itself last.
func (r Registries) hostsFile(registry string) ([]byte, error) {
	text, err := toml.Marshal(r.tableOf(registry))
	if err != nil {
		return nil, err
	}
	mirror, named := r.Mirrors[registry]
	if !named {
		mirror = r.Mirrors[anyHost]
	}
	for _, endpoint := range mirror.Endpoints {
		parsed, err := url.Parse(string(endpoint))
		if err != nil {
			return nil, err
		}
		var table hostTable
		if parsed.Scheme == "https" {
			table = r.tableOf(parsed.Host)
		}
		table.Capabilities, table.OverridePath = []string{"pull", "resolve"}, parsed.Path != ""
		body, err := toml.Marshal(table)
		if err != nil {
			return nil, err
		}
		// The order of the tables counts, and the encoder would sort them.
		text = fmt.Appendf(text, "\n[host.%q]\n%s", endpoint, body)
	}
	return text, nil
}

func (r Registries) tableOf(host string) (table hostTable) {
	t := r.Configs[anyHost].TLS
	for _, name := range slices.Sorted(maps.Keys(r.Configs)) {
		if own := r.Configs[name].TLS; serverOf(name) == serverOf(host) && own != (TLS{}) {
			t = own
		}
	}
	table.CA, table.SkipVerify = string(t.CA), t.Insecure
	if t.Cert != "" {
		table.Client = [][2]string{{string(t.Cert), string(t.Key)}}
	}
	return table
}
