package config

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// options lists every setting. Each is a flag, a key in config.yaml and an
// APPLIANCE_* variable under the one name.
func options() []option {
	return []option{
		path("data-dir", "`directory` that holds the cluster's state",
			func(c *Config) *string { return &c.DataDir }),
		path("write-kubeconfig", "`file` to write the admin kubeconfig to",
			func(c *Config) *string { return &c.WriteKubeconfig }),
		scalar("node-name", "`name` of this node (default: the hostname)",
			func(c *Config) *string { return &c.NodeName }, ParseNodeName),
		list("node-ip", "`address` of this node (default: that of the default route's interface)",
			func(c *Config) *[]netip.Addr { return &c.NodeIP }, parseNodeIP),
		list("tls-san", "extra `host` name or address for the API's certificate",
			func(c *Config) *[]string { return &c.TLSSAN }, parseHost),
		scalar("https-listen-port", "TCP `port` of the API",
			func(c *Config) *uint16 { return &c.HTTPSListenPort }, parsePort),
		toggle("disable-agent", "run the control plane only, with no node",
			func(c *Config) *bool { return &c.DisableAgent }),
		toggle("schedulable", "let ordinary pods run on this server, by leaving off its NoSchedule taint",
			func(c *Config) *bool { return &c.Schedulable }),
		scalar("startup-timeout", "`duration` that each component has to become ready",
			func(c *Config) *time.Duration { return &c.StartupTimeout }, parseDuration),
		scalar("log-format", "`format` of the log: text or json",
			func(c *Config) *LogFormat { return &c.LogFormat }, parseLogFormat),
		toggle("debug", "also log the informational messages of etcd, containerd and Kubernetes",
			func(c *Config) *bool { return &c.Debug }),
	}
}

type kind int

const (
	kindScalar kind = iota
	kindPath
	kindToggle
	kindList
)

type option struct {
	name, usage string
	kind        kind
	// fallback is the default as help shows it; empty for a zero value.
	fallback string
	reset    func(*Config)
	// add parses one value, and stores it or appends it to the list.
	add func(c *Config, text string) error
}

func findOption(name string) (option, bool) {
	all := options()
	if i := slices.IndexFunc(all, func(o option) bool { return o.name == name }); i >= 0 {
		return all[i], true
	}
	return option{}, false
}

func scalar[T comparable](name, usage string, field func(*Config) *T, parse func(string) (T, error)) option {
	defaults := Default()
	fallback := *field(&defaults)
	o := option{
		name: name, usage: usage, kind: kindScalar,
		reset: func(c *Config) { *field(c) = fallback },
		add: func(c *Config, text string) error {
			value, err := parse(text)
			if err == nil {
				*field(c) = value
			}
			return err
		},
	}
	var zero T
	if fallback != zero {
		o.fallback = fmt.Sprint(fallback)
	}
	return o
}

func path(name, usage string, field func(*Config) *string) option {
	o := scalar(name, usage, field, parsePath)
	o.kind = kindPath
	return o
}

func toggle(name, usage string, field func(*Config) *bool) option {
	o := scalar(name, usage, field, parseBool)
	o.kind = kindToggle
	return o
}

func list[T comparable](name, usage string, field func(*Config) *[]T, parse func(string) (T, error)) option {
	return option{
		name: name, usage: usage + "; may be repeated", kind: kindList,
		reset: func(c *Config) { *field(c) = nil },
		add: func(c *Config, text string) error {
			value, err := parse(text)
			items := field(c)
			switch {
			case err != nil:
				return err
			case slices.Contains(*items, value):
			case len(*items) == maxListItems:
				return errTooManyItems
			default:
				*items = append(*items, value)
			}
			return nil
		},
	}
}
