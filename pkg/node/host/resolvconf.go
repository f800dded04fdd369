package host

import (
	"net/netip"
	"os"
	"strings"
)

// ResolvConf reads a resolv.conf that works outside this machine's network
// namespace, where a stub on loopback can't be reached.
func ResolvConf() (text []byte, found bool) {
	for _, path := range []string{
		"/etc/resolv.conf",
		// Where the two common stubs list the servers behind them.
		"/run/systemd/resolve/resolv.conf",
		"/run/NetworkManager/no-stub-resolv.conf",
	} {
		if text, err := os.ReadFile(path); err == nil && namesOutsideServer(string(text)) {
			return text, true
		}
	}
	return nil, false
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
