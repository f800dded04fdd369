package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxKeyLength is how much of an unknown key is compared and shown.
const maxKeyLength = 64

func unknownKey(key string) error {
	key = key[:min(len(key), maxKeyLength)]
	var keys []string
	for _, o := range options() {
		if o.kind != kindDropped {
			keys = append(keys, o.name)
		}
	}
	nearest := Nearest(strings.TrimLeft(key, "-"), keys)
	if nearest == "" {
		return fmt.Errorf("unknown key %q; the keys are the flags in `appliance config check --help`", key)
	}
	return fmt.Errorf("unknown key %q; did you mean %s?", key, nearest)
}

// Nearest is the one of known that name is likely a slip for, in any case, or empty if none is close.
func Nearest(name string, known []string) (nearest string) {
	name = strings.ToLower(name)
	distance := len(name)/3 + 2
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); d < distance {
			nearest, distance = candidate, d
		}
	}
	return nearest
}
