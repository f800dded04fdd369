package config

import (
	"strings"

	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"
)

// String renders the configuration as a config file that gives it back, but for
// a token.
func (c Config) String() string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	// Every field has a YAML form, and a strings.Builder takes every write.
	_ = encoder.Encode(c)
	_ = encoder.Close()
	return text.String()
}

// MarshalJSON gives the same keys and values as String.
func (c Config) MarshalJSON() ([]byte, error) { return k8syaml.YAMLToJSON([]byte(c.String())) }
