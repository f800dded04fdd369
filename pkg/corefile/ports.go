package corefile

import (
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/coredns/caddy/caddyfile"

	"appliance/pkg/corefile/syntax"
)

func servesPort(block caddyfile.ServerBlock) bool {
	return slices.ContainsFunc(block.Keys, func(key string) bool {
		key = strings.TrimPrefix(key, "dns://")
		if key == "" || strings.Contains(key, "://") {
			return false
		}
		// The colons of a reverse zone such as fd00::/8 come before its slash.
		colon := strings.LastIndex(key, ":")
		if colon <= strings.LastIndex(key, "/") {
			return true
		}
		port, err := strconv.Atoi(key[colon+1:])
		return err == nil && port == Port
	})
}

// probePort gives the first of a plugin's ports that the kubelet can reach.
func probePort(file syntax.File, plugin string, standard int) int {
	for _, block := range file.Blocks {
		if block.Tokens[plugin] == nil {
			continue
		}
		// A block has one listener, at the last address that it gives.
		port := standard
		for _, statement := range syntax.Statements(block.Tokens[plugin]) {
			if args := syntax.Args(statement); len(args) > 0 {
				port = reachablePort(args[0].Text)
			}
		}
		if port != 0 {
			return port
		}
	}
	return 0
}

func reachablePort(address string) int {
	host, digits, err := net.SplitHostPort(address)
	if err != nil || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") || net.ParseIP(host).IsLoopback() {
		return 0
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return 0
	}
	return int(port)
}
