#!/usr/bin/env bash
# Runs a command as root in a fresh QEMU guest, and exits with its status:
#   scripts/guest.sh FILE... -- COMMAND...
#
# The guest is Debian 12 with its own kernel, systemd and cgroup v2, and has no
# network. The files are in /opt, which is on the command's PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
image=.tools/guest

make_image() {
	local root=$work/root
	mmdebstrap --quiet --architectures=amd64 --variant=apt bookworm "$root" \
		--include=systemd-sysv,udev,dbus,linux-image-cloud-amd64,kmod,apparmor,nftables,iptables,netbase,iproute2,procps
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
	mkdir "$work/image"
	cp -L "$root/vmlinuz" "$root/initrd.img" "$work/image"
	mkfs.ext4 -q -d "$root" "$work/image/disk" 40G
	mv -T "$work/image" $image
}

mkdir -p .tools
work=$(mktemp -d "$PWD/.tools/guest.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
[[ -d $image ]] || make_image

mkdir "$work/opt"
while [[ ${1:?usage: scripts/guest.sh FILE... -- COMMAND...} != -- ]]; do
	cp "$1" "$work/opt"
	shift
done
shift
# shellcheck disable=SC2016 # the guest's shell expands it
echo 'PATH=/opt:$PATH HOME=/root' "${@@Q}" >"$work/opt/command"
tar -cf "$work/opt.tar" -C "$work/opt" .

# KVM hangs on some machines that are guests themselves, so it takes ACCEL=kvm.
machine=(-accel kvm -cpu host)
kernel='root=/dev/vda rw console=ttyS0 quiet panic=-1'
if [[ ${ACCEL:-} != kvm ]]; then
	# Emulated, a newer CPU is slower than this one.
	machine=(-accel 'tcg,tb-size=2048' -cpu Westmere)
	# A kernel that takes its CPU for 12 GHz has a clock several times too slow. That
	# stretches every lease and timeout; otherwise the idle loops alone take all the time.
	kernel+=' mitigations=off tsc=reliable tsc_early_khz=12000000'
fi
TMPDIR=$work qemu-system-x86_64 "${machine[@]}" -smp "$(nproc)" -m 6G -nodefaults -nic none -display none -no-reboot \
	-kernel $image/vmlinuz -initrd $image/initrd.img -append "$kernel" \
	-drive file=$image/disk,format=raw,if=virtio,snapshot=on -drive "file=$work/opt.tar,format=raw,if=virtio,readonly=on" \
	-serial "file:$work/console" -serial stdio -serial "file:$work/status"
status=$(tr -d '\r' <"$work/status")
if [[ -z $status ]]; then
	cat "$work/console" >&2
	echo "guest: it ended before the command did" >&2
	exit 1
fi
exit "$status"
