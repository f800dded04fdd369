#!/usr/bin/env bash
# Makes a guest's kernel and disk in .tools/, unless they are there: scripts/image.sh guest|browser|vm
#
# All are Debian 12 with systemd and cgroup v2. `guest` runs one command and has no
# network; `browser` is that with Chromium; `vm` is a blank machine with cloud-init and SSH.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
image=.tools/${1:?usage: scripts/image.sh guest|browser|vm}
[[ ! -d $image ]] || exit 0

mkdir -p .tools
work=$(mktemp -d "$PWD/$image.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

bootstrap() {
	mmdebstrap --quiet --architectures=amd64 --variant=apt bookworm "$root" \
		"--include=systemd-sysv,udev,dbus,linux-image-cloud-amd64,kmod,apparmor,nftables,iptables,netbase,iproute2,procps${1:+,$1}"
}

guest() {
	bootstrap "${1:-}"
	# The first serial port is the kernel's, the second the command's, and the
	# third takes its status.
	cat >"$root/etc/systemd/system/command.service" <<-'UNIT'
		[Unit]
		After=dbus.service
		SuccessAction=poweroff-immediate
		FailureAction=poweroff-immediate
		[Service]
		ExecStart=sh -c 'stty -onlcr; tar -xf /dev/vdb -C /opt && bash /opt/command; echo $$? >/dev/ttyS2'
		StandardInput=tty
		TTYPath=/dev/ttyS1
		TasksMax=infinity
	UNIT
	ln -s ../command.service "$root/etc/systemd/system/multi-user.target.wants/"
}

browser() { guest chromium,fonts-liberation; }

vm() {
	bootstrap cloud-init,ifupdown,isc-dhcp-client,openssh-server,sudo,curl,e2fsprogs,util-linux-extra
	echo 'datasource_list: [NoCloud, None]' >"$root/etc/cloud/cloud.cfg.d/90-nocloud.cfg"
	echo '/dev/vda / ext4 defaults 0 1' >"$root/etc/fstab"
	printf '127.0.0.1 localhost\n::1 localhost\n' >"$root/etc/hosts"
	# Without one, cloud-init tries to set a locale that isn't there, and fails.
	echo LANG=C.UTF-8 >"$root/etc/default/locale"
	# These would be the build machine's, or the same in every guest.
	echo blank >"$root/etc/hostname"
	rm -f "$root"/etc/ssh/ssh_host_* "$root/etc/resolv.conf"
	: >"$root/etc/machine-id"
}

"$1"
mkdir "$work/image"
cp -L "$root/vmlinuz" "$root/initrd.img" "$work/image"
mkfs.ext4 -q -d "$root" "$work/image/disk" 40G >/dev/null
chmod -R a+rX "$work/image"
mv -T "$work/image" "$image"
