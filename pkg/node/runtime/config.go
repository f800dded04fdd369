package runtime

import (
	"cmp"
	"path/filepath"

	"github.com/containerd/containerd/v2/cmd/containerd/server/config"
	"github.com/containerd/platforms"

	"appliance/pkg/base/datadir"
	"appliance/pkg/node/host"
	"appliance/pkg/node/payload"
	"appliance/pkg/node/registries"
)

// Nothing here is at containerd's default paths, so Docker's can run beside it.
const (
	stateDir = datadir.Run + "/containerd"
	// Socket serves containerd's API and the CRI.
	Socket = stateDir + "/containerd.sock"
	// Endpoint is Socket as CRI clients want it.
	Endpoint = "unix://" + Socket
	// Namespace holds what the CRI sees.
	Namespace = "k8s.io"

	configVersion = 4
	grpcServer    = "io.containerd.server.v1.grpc"
	ttrpcServer   = "io.containerd.server.v1.ttrpc"
	criRuntime    = "io.containerd.cri.v1.runtime"
	criImages     = "io.containerd.cri.v1.images"
	// runc is the default runtime's name. runcShim is the shim for it and for all runtimes that are compatible with it.
	runc     = "runc"
	runcShim = "io.containerd.runc.v2"
)

// Options configures containerd.
type Options struct {
	// Root holds the images and the containers' files.
	Root string
	// BinDir holds the payload's programs.
	BinDir      string
	Snapshotter string
	// SystemdCgroups has systemd make the containers' cgroups. The kubelet follows, as it asks the runtime.
	SystemdCgroups bool
	// KeepOOMScores is set for a process that may not lower OOM scores.
	KeepOOMScores bool
	// PauseImage, if set, replaces the built-in pause image.
	PauseImage string
	DropIns    DropIns
	Registries registries.Registries
}

// config returns our settings with the drop-ins laid over them.
func (o Options) config() (*config.Config, error) {
	if err := o.DropIns.CheckBeside(o.Registries); err != nil {
		return nil, err
	}
	c := &config.Config{
		Version: configVersion, Root: o.Root, State: stateDir, Plugins: o.plugins(),
		// If any other plugin fails, containerd carries on without it.
		RequiredPlugins: []string{
			"io.containerd.metadata.v1.bolt", "io.containerd.snapshotter.v1." + o.Snapshotter,
			criImages, criRuntime, "io.containerd.grpc.v1.cri", grpcServer, ttrpcServer,
		},
		// Nothing serves containerd's metrics, and the first would panic if etcd
		// had registered its own of the same names.
		DisabledPlugins: []string{"io.containerd.metrics.v1.grpc-prometheus", "io.containerd.metrics.v1.grpc-otel"},
		// At a start, containerd takes a shim that doesn't answer in time for dead, and
		// kills its containers. A few seconds are too few for a small, busy machine.
		Timeouts: map[string]string{"io.containerd.timeout.shim.load": "30s", "io.containerd.timeout.task.state": "30s"},
	}
	for _, other := range []string{overlay, native} {
		if other != o.Snapshotter {
			c.DisabledPlugins = append(c.DisabledPlugins, "io.containerd.snapshotter.v1."+other)
		}
	}
	o.DropIns.layOver(c)
	merge(c.Plugins, o.overrides())
	return c, nil
}

// plugins returns the plugins' settings that lie under the drop-ins. Upstream's types for them are internal.
func (o Options) plugins() table {
	return table{
		grpcServer:                      table{"address": Socket},
		ttrpcServer:                     table{"address": Socket + ".ttrpc"},
		"io.containerd.shim.v1.manager": table{"socket_dir": stateDir + "/s"},
		"io.containerd.transfer.v1.local": table{
			"unpack_config": []table{{"platform": platforms.DefaultString(), "snapshotter": o.Snapshotter}},
		},
		// Without the syncs, a power cut can leave an image of empty files on record
		// as unpacked. Of the two ways to pull, only the local one syncs.
		"io.containerd.service.v1.diff-service": table{"sync_fs": true},
		criImages: table{
			"use_local_image_pull":    true,
			"image_pull_with_sync_fs": true,
			"snapshotter":             o.Snapshotter,
			"pinned_images":           table{"sandbox": cmp.Or(o.PauseImage, payload.PauseImage)},
		},
		criRuntime: table{
			"restrict_oom_score_adj": o.KeepOOMScores,
			"enable_criu":            false,
			// The kubelet asks no more often than this.
			"stats_collect_period": "10s",
			"cni":                  table{"conf_dir": host.CNIConfDir, "use_internal_loopback": true},
			"containerd": o.eachRuncLike(table{
				"runtime_type": runcShim,
				"options":      table{"BinaryName": filepath.Join(o.BinDir, payload.Runc), "Root": stateDir + "/runc"},
			}),
		},
	}
}

// overrides returns the plugins' settings that lie over the drop-ins.
func (o Options) overrides() table {
	return table{
		criImages: o.registrySettings(),
		criRuntime: table{
			// The built-in plugins must still be found.
			"cni": table{"bin_dirs": append([]string{o.BinDir, "/opt/cni/bin"}, o.DropIns.known.CNI.BinDirs...)},
			// The kubelet has one cgroup driver for all, and a drop-in is often copied from another kind of machine.
			"containerd": o.eachRuncLike(table{"options": table{"SystemdCgroup": o.SystemdCgroups}}),
		},
	}
}

// eachRuncLike returns the CRI's containerd table, with a copy of the settings for each runtime that uses runc's shim.
func (o Options) eachRuncLike(settings table) table {
	runtimes := table{}
	for _, name := range append(o.DropIns.Runtimes(), runc) {
		if cmp.Or(o.DropIns.known.Containerd.Runtimes[name].Type, runcShim) == runcShim {
			merge(runtimes, table{name: settings})
		}
	}
	return table{"runtimes": runtimes}
}
