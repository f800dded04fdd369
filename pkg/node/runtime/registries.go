package runtime

import (
	"cmp"
	"errors"

	"appliance/pkg/node/registries"
)

const (
	// HostsDir is where containerd looks for what registries.Run has written.
	HostsDir = stateDir + "/hosts"
	// upstreamHostsDirs are containerd's own, which it drops once it is given any.
	upstreamHostsDirs = "/etc/containerd/certs.d:/etc/docker/certs.d"
)

// registry is what the drop-ins say of registries. It may be nil.
func (d DropIns) registry() table {
	images, _ := d.parts.Plugins[criImages].(table)
	registry, _ := images["registry"].(table)
	return registry
}

// CheckBeside refuses what would keep containerd from starting with both.
func (d DropIns) CheckBeside(r registries.Registries) error {
	if mirrors, _ := d.registry()["mirrors"].(table); len(mirrors) > 0 && r.HasHosts() {
		return errors.New("containerd can't have a drop-in's registry.mirrors beside the mirrors or TLS settings in private-registry's file; move them all to that file")
	}
	return nil
}

// Fixed says why containerd won't read HostsDir, if it won't.
func (d DropIns) Fixed(r registries.Registries) string {
	images, _ := d.parts.Plugins[criImages].(table)
	if mirrors, _ := d.registry()["mirrors"].(table); len(mirrors) > 0 {
		return "a drop-in has registry.mirrors"
	}
	if local, isSet := images["use_local_image_pull"].(bool); isSet && !local && r.IsEmpty() {
		return "a drop-in turns use_local_image_pull off"
	}
	return ""
}

// registrySettings are laid over the drop-ins' for the CRI's images.
func (o Options) registrySettings() table {
	isFixed := o.DropIns.Fixed(o.Registries) != ""
	if isFixed && o.Registries.IsEmpty() {
		return table{}
	}
	// A header in hosts.toml would do for Basic only. These also fetch a token, and stay off the disk.
	configs := table{}
	for host, auth := range o.Registries.Credentials() {
		configs[host] = table{"auth": table{
			"username": string(auth.Username), "password": string(auth.Password), "identitytoken": string(auth.IdentityToken), "auth": "",
		}}
	}
	registry := table{"configs": configs}
	// Even with no mirror, as the file may get one.
	if !isFixed {
		own, _ := o.DropIns.registry()["config_path"].(string)
		registry["config_path"] = registries.SearchPath(HostsDir, cmp.Or(own, upstreamHostsDirs))
	}
	// The other way to pull takes config_path for one directory.
	return table{"registry": registry, "use_local_image_pull": true}
}
