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
	plain := strings.ToLower(strings.TrimLeft(key, "-"))
	nearest, distance := "", len(plain)/3+2
	for _, o := range options() {
		if d := levenshtein.ComputeDistance(plain, o.name); d < distance && o.kind != kindDropped {
			nearest, distance = o.name, d
		}
	}
	if nearest == "" {
		return fmt.Errorf("unknown key %q; the keys are the flags in `appliance config check --help`", key)
	}
	return fmt.Errorf("unknown key %q; did you mean %s?", key, nearest)
}
