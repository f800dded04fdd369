#!/bin/sh
# Lists what a machine has, a line for each thing, but for what any boot or login changes.
{
	find / /run -xdev \( -path /tmp -o -path /var/tmp -o -path /home -o -path /root -o -path /var/cache -o -path /var/log/journal \
		-o -path /var/lib/cloud -o -path /var/lib/dhcp -o -path /var/lib/systemd -o -path /run/systemd -o -path /run/udev \
		-o -path /run/cloud-init -o -path /run/log -o -path /run/sudo -o -path /run/user -o -path /run/blkid -o -path /run/mount \
		-o -path /usr/share -o -path /usr/lib \) -prune -o -printf 'file %p\n'
	find /etc -type f ! -name 'ld.so.cache' -exec md5sum {} + | sed 's/^\(.*\)  \(.*\)/text \2 \1/'
	find /sys/fs/cgroup -maxdepth 1 -type d -name '*.slice' ! -name user.slice -printf 'cgroup %p\n'
	findmnt --raw --noheadings --output TARGET | grep -v '^/run/user\|^/run/credentials\|binfmt' | sed 's/^/mount /'
	ip -brief link | sed 's/ .*//; s/^/link /'
	ip route | sed 's/^/route /'
	nft --stateless list ruleset | sed 's/^/rule /'
	systemctl list-units --plain --no-legend --all 'appliance*' 'kubepods*' 'cri-*' | sed 's/ .*//; s/^/unit /'
	ps -eo comm= | sed -En 's/^(appliance|containerd-shim|pause|httpd|coredns)$/process &/p'
} | LC_ALL=C sort -u
