package logging

import (
	"slices"
	"strings"
)

// isRoutine knows the warnings and errors that upstream logs in a healthy start
// or stop. They go to debug level, so that a warning means something.
func isRoutine(message string) bool {
	return slices.ContainsFunc([]string{
		// Once for each API version that isn't served.
		"Skipping API ",
		// No allow-list for metric labels is configured.
		"The manifest file is empty, ignoring.",
		"Flexvolume plugin directory at ",
		"Resetting endpoints for master service ",
		// etcd's password tokens are unused: clients have certificates.
		"simple token is not cryptographically signed",
		// At every stop. Otherwise the same error ends the etcd component.
		"setting up serving from embedded etcd failed.",
	}, func(prefix string) bool { return strings.HasPrefix(message, prefix) })
}
