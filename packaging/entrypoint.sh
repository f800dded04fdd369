#!/bin/sh
# The image's entry point, under tini. For a role it first does what a machine's boot would.
set -eu

cgroups=/sys/fs/cgroup

fail() {
	echo "appliance: $*" >&2
	exit 1
}

# A v2 cgroup passes its controllers on only while it holds no process.
nest_cgroups() {
	# Only the machine's own top lacks this file, and its processes are not ours to move.
	[ -e $cgroups/cgroup.type ] || fail "this container sees the machine's cgroups; run it with --cgroupns=private"
	controllers=$(sed 's/[^ ][^ ]*/+&/g' $cgroups/cgroup.controllers)
	mkdir -p $cgroups/init || fail "this container can't make cgroups; run it with --privileged"
	# A `docker exec` may bring in another process meanwhile.
	for _ in 1 2 3 4 5; do
		while read -r pid; do
			echo "$pid" >>$cgroups/init/cgroup.procs || true
		done <$cgroups/cgroup.procs
		if echo "$controllers" >$cgroups/cgroup.subtree_control; then return; fi
	done 2>/dev/null
	fail "$cgroups won't pass on its controllers ($controllers); run the container with --privileged, under an engine that runs as root"
}

prepare() {
	# Volumes with mount propagation need it.
	mount --make-rshared / || fail "this container can't mount; run it with --privileged"
	# A restarted container keeps its files, but not the processes that these describe.
	for dir in /run/appliance /run/containerd /run/netns; do
		mountpoint -q $dir || mount --mkdir -t tmpfs -o mode=755 tmpfs $dir
	done
	[ ! -e $cgroups/cgroup.controllers ] || nest_cgroups
}

case " $* " in
*" --help "* | *" -h "*) ;;
" server "* | " agent "*) prepare ;;
esac
exec appliance "$@"
