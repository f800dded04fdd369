package config

import (
	"fmt"
	"strings"

	"appliance/pkg/base/suggest"
)

// maxKeyLength is how much of an unknown key is compared and shown.
const maxKeyLength = 64

func unknownKey(key string) error {
	key = key[:min(len(key), maxKeyLength)]
	nearest := suggest.Nearest(strings.TrimLeft(key, "-"), ServerOptions())
	if nearest == "" {
		return fmt.Errorf("unknown key %q; the keys are the flags in `appliance config check --help`", key)
	}
	return fmt.Errorf("unknown key %q; did you mean %s?", key, nearest)
}
