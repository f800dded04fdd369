package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const envPrefix = "APPLIANCE_"

// Load resolves the configuration. Flags beat APPLIANCE_* variables, which beat
// the drop-ins, which beat the config file.
//
// The error lists every mistake, one a line. The Config beside it holds all
// that could be read, for commands that should work in spite of a typo.
func Load(flags *Flags, getenv func(string) string) (Config, error) {
	var found mistakes
	file := flags.file
	if file == "" && flags.set.Changed("config") {
		found.add("--config", errEmptyPath)
	}
	if file == "" {
		file = strings.TrimSpace(getenv(envPrefix + "CONFIG"))
	}
	required := file != ""
	if !required {
		file = flags.defaultFile
	}

	c := Default()
	for _, name := range configFiles(file, required, &found) {
		applyFile(name, &c, &found)
	}
	for _, s := range append(fromEnvironment(getenv), flags.settings()...) {
		s.apply(&c, &found)
	}
	for _, address := range c.NodeIP {
		if err := c.Network.CheckNodeAddress(address); err != nil {
			found.add("node-ip", err)
		}
	}
	if len(c.NodeIP) > 0 && !slices.ContainsFunc(c.NodeIP, netip.Addr.Is4) {
		found.add("node-ip", errors.New("it has no IPv4 address, and the cluster's ranges are IPv4; add one"))
	}
	if err := c.Network.checkDNS(); err != nil {
		found.add("cluster-dns", err)
	}
	return c, errors.Join(found...)
}

// CheckNodeAddress refuses an address that pods or Services could also get.
func (n Network) CheckNodeAddress(address netip.Addr) error {
	for _, reserved := range []netip.Prefix{n.Pods, n.Services} {
		if reserved.Contains(address) {
			return fmt.Errorf("%s lies in the cluster's own range %s; give the node an address outside it", address, reserved)
		}
	}
	return nil
}

// fromEnvironment passes over unknown APPLIANCE_* variables: Kubernetes itself
// sets some in every pod that shares a namespace with a Service of that name.
func fromEnvironment(getenv func(string) string) []setting {
	var settings []setting
	for _, o := range options() {
		name := envPrefix + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
		if text := getenv(name); text != "" {
			settings = append(settings, setting{option: o, values: []value{{text, name}}})
		}
	}
	return settings
}
