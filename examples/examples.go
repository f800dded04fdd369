// Package examples holds the examples for the tests, which run where the checkout isn't.
package examples

import "embed"

// Files has a directory for each, to copy into the addons directory.
//
//go:embed visits
var Files embed.FS
