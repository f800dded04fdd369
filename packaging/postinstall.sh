#!/bin/sh
# After an upgrade, moves the service to the new binary. Its pods keep running.
set -eu

# dpkg gives "configure" and the former version; rpm, the number of installed copies.
case ${1-} in
configure) [ -n "${2-}" ] || exit 0 ;;
[2-9]) ;;
*) exit 0 ;;
esac

# A service that runs another copy is not this package's.
grep -Eqs '^ExecStart="?/usr/bin/appliance"?( |$)' /etc/systemd/system/appliance.service || exit 0

systemctl try-restart --no-block appliance.service ||
	echo "appliance: the service was not restarted; if it runs, use: systemctl restart appliance" >&2
