package config

import (
	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"

	"appliance/pkg/base/yamlfile"
)

// String renders the configuration as a config file that loads to the same values, except that secrets are hidden.
func (c Config) String() string { return yamlfile.Encode(c.tree()) }

// tree has a key and a value for each option that is printed.
func (c Config) tree() *yaml.Node {
	var root yaml.Node
	_ = root.Encode(c) // every field has a YAML form
	for i := 0; i < len(root.Content); i += 2 {
		switch key, value := root.Content[i].Value, root.Content[i+1]; key {
		case "cluster-cidr":
			value.Value = JoinRanges(c.Network.PodRanges()...)
		case "service-cidr":
			value.Value = JoinRanges(c.Network.ServiceRanges()...)
		}
	}
	return &root
}

// MarshalJSON returns the same keys and values as String.
func (c Config) MarshalJSON() ([]byte, error) { return k8syaml.YAMLToJSON([]byte(c.String())) }
