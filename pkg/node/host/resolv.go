package host

import (
	"net/netip"
	"os"
	"strings"
)

// NoResolver is the resolv.conf for pods when the machine has no name server
// that they could reach. CoreDNS refuses a file with none. In its pod nothing
// listens at this one, so outside names fail at once and no query leaves.
const NoResolver = "nameserver 127.0.0.1\n"

// ResolvConf finds a resolv.conf that works outside this machine's network
// namespace, where a stub on loopback can't be reached.
func ResolvConf() (path string, found bool) {
	for _, path := range []string{
		"/etc/resolv.conf",
		// Where the two common stubs list the servers behind them.
		"/run/systemd/resolve/resolv.conf",
		"/run/NetworkManager/no-stub-resolv.conf",
	} {
		if text, err := os.ReadFile(path); err == nil && namesOutsideServer(string(text)) {
			return path, true
		}
	}
	return "", false
}

// namesOutsideServer splits the text as the kubelet does, which reads it next.
func namesOutsideServer(text string) bool {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if server, err := netip.ParseAddr(fields[1]); err == nil && !server.Unmap().IsLoopback() && !server.IsUnspecified() {
				return true
			}
		}
	}
	return false
}
