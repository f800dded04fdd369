package config

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// options lists every setting. Each is a flag, a key in config.yaml and an
// APPLIANCE_* variable under the one name.
func options() []option { return slices.Concat(commonOptions(), serverOptions(), agentOptions()) }

// ServerOptions names the options that a server heeds.
func ServerOptions() []string { return names(commonOptions(), serverOptions()) }

// AgentOptions names the options that an agent heeds.
func AgentOptions() []string { return names(commonOptions(), agentOptions()) }

func names(groups ...[]option) (all []string) {
	for _, o := range slices.Concat(groups...) {
		all = append(all, o.name)
	}
	return all
}

func commonOptions() []option {
	return []option{
		path("data-dir", "`directory` that holds this machine's state",
			func(c *Config) *string { return &c.DataDir }),
		scalar("node-name", "`name` of this node (default: the hostname)",
			func(c *Config) *string { return &c.NodeName }, ParseNodeName),
		list("node-ip", "`address` of this node (default: a server's by its default route, an agent's by its route to the server)",
			func(c *Config) *[]netip.Addr { return &c.NodeIP }, parseNodeIP),
		scalar("token", "`token` that an agent joins with, or that a server accepts beside the created ones",
			func(c *Config) *Secret { return &c.Token }, parseToken).displacing(func(c *Config) { c.TokenFile = "" }),
		path("token-file", "`file` that holds the token",
			func(c *Config) *string { return &c.TokenFile }).displacing(func(c *Config) { c.Token = "" }),
		scalar("startup-timeout", "`duration` that each component has to become ready",
			func(c *Config) *time.Duration { return &c.StartupTimeout }, parseDuration),
		scalar("log-format", "`format` of the log: text or json",
			func(c *Config) *LogFormat { return &c.LogFormat }, oneOf("a log format", LogText, LogJSON)),
		toggle("debug", "also log the informational messages of etcd, containerd and Kubernetes",
			func(c *Config) *bool { return &c.Debug }),
	}
}

func serverOptions() []option {
	return slices.Concat([]option{
		path("write-kubeconfig", "`file` to write the admin kubeconfig to",
			func(c *Config) *string { return &c.WriteKubeconfig }),
		list("tls-san", "extra `host` name or address for the API's certificate",
			func(c *Config) *[]string { return &c.TLSSAN }, parseHost),
		scalar("https-listen-port", "TCP `port` of the API",
			func(c *Config) *uint16 { return &c.HTTPSListenPort }, parsePort),
		path("token-auth-file", "CSV `file` of the API's static tokens: token, user, uid, groups",
			func(c *Config) *string { return &c.TokenAuthFile }),
		toggle("disable-agent", "run the control plane only, with no node",
			func(c *Config) *bool { return &c.DisableAgent }),
		toggle("schedulable", "let ordinary pods run on this server, by leaving off its NoSchedule taint",
			func(c *Config) *bool { return &c.Schedulable }),
	}, addonOptions(), dnsOptions())
}

func agentOptions() []option {
	join := func(c *Config) *string { return &c.Join }
	return []option{
		scalar("join", "`URL` of the server (default: the one last joined)", join, parseServerURL),
		scalar("server", "k3s's name for --join `URL`", join, parseServerURL),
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

// displacing is for one of two ways to say a thing, of which the later stands.
func (o option) displacing(dropOther func(*Config)) option {
	add := o.add
	o.add = func(c *Config, text string) error {
		dropOther(c)
		return add(c, text)
	}
	return o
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
