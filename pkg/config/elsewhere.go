package config

import (
	"errors"
	"net/netip"

	"go.yaml.in/yaml/v3"
)

// Elsewhere is what is to be the only config file of another machine. Nothing
// of this one counts: no file, no variable and no flag.
type Elsewhere struct {
	// Name and the lines in Root tell where a mistake is.
	Name     string
	Root     *yaml.Node
	ForAgent bool
	Checks   []Check
}

// Load judges it as that machine's Load will. Its relative paths come out as this machine's.
func (e Elsewhere) Load() (Config, error) {
	found := mistakes{checks: e.Checks}
	c := Default()
	c.Network.DNS = netip.Addr{}
	yamlFile{e.Name, &found}.apply(e.Root, &c)
	c.complete(&found, !e.ForAgent)
	return c, errors.Join(found.errs...)
}
