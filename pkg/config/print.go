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
	var root yaml.Node
	_ = root.Encode(c)
	for i := 0; i < len(root.Content); i += 2 {
		switch key, value := root.Content[i].Value, root.Content[i+1]; key {
		case "cluster-cidr":
			value.Value = JoinRanges(c.Network.PodRanges()...)
		case "service-cidr":
			value.Value = JoinRanges(c.Network.ServiceRanges()...)
		}
	}
	_ = encoder.Encode(&root)
	_ = encoder.Close()
	return text.String()
}

// MarshalJSON gives the same keys and values as String.
func (c Config) MarshalJSON() ([]byte, error) { return k8syaml.YAMLToJSON([]byte(c.String())) }
