package config

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Addons configures the addon manager.
type Addons struct {
	Dir       string        `yaml:"addon-dir"`
	Interval  time.Duration `yaml:"addon-interval"`
	Privilege Privilege     `yaml:"addon-privilege"`
	Disable   []Feature     `yaml:"disable"`
}

// Privilege is what ordinary addons may change.
type Privilege string

// The privileges.
const (
	PrivilegeKubeSystem   Privilege = "kube-system"
	PrivilegeClusterAdmin Privilege = "cluster-admin"
)

// Feature is a part that can be disabled.
type Feature string

// The features.
const (
	FeatureAddonManager Feature = "addon-manager"
	FeatureCoreDNS      Feature = "coredns"
)

// Disables tells whether the feature is turned off.
func (a Addons) Disables(feature Feature) bool { return slices.Contains(a.Disable, feature) }

func addonOptions() []option {
	return []option{
		path("addon-dir", "`directory` of manifests that the cluster follows, made at first boot",
			func(c *Config) *string { return &c.Addons.Dir }),
		scalar("addon-interval", "`duration` between full passes over the addons, at least 1s",
			func(c *Config) *time.Duration { return &c.Addons.Interval }, parseAddonInterval),
		scalar("addon-privilege", "`rights` of ordinary addons: kube-system or cluster-admin",
			func(c *Config) *Privilege { return &c.Addons.Privilege }, oneOf("a privilege", PrivilegeKubeSystem, PrivilegeClusterAdmin)),
		list("disable", "`name` of a part to turn off: coredns or addon-manager",
			func(c *Config) *[]Feature { return &c.Addons.Disable }, parseFeature),
	}
}

func parseAddonInterval(text string) (time.Duration, error) {
	interval, err := parseDuration(text)
	if err == nil && interval < time.Second {
		err = fmt.Errorf("%s would leave no pause between passes; give at least 1s", text)
	}
	return interval, err
}

// oneOf parses one of a few words, in any case.
func oneOf[T ~string](what string, choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		var words []string
		for _, choice := range choices {
			if strings.EqualFold(text, string(choice)) {
				return choice, nil
			}
			words = append(words, string(choice))
		}
		return "", fmt.Errorf("%q is not %s; choose %s", text, what, strings.Join(words, " or "))
	}
}
