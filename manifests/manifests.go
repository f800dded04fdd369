// Package manifests embeds the built-in addons, as YAML templates that package addon
// lists and fills. Those in bootstrap/ are applied with admin rights before the
// control plane counts as online; the others afterwards, as ordinary addons.
package manifests

import "embed"

// Files holds the templates.
//
//go:embed *.yaml bootstrap/*.yaml
var Files embed.FS
