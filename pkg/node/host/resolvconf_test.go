package host

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

func TestOneUsableServerIsEnoughHoweverTheFileIsSaved(t *testing.T) {
	useless := []string{
		"", "nameserver", "nameserver 127.0.0.53", "nameserver ::1", "nameserver 0.0.0.0", "nameserver ::ffff:127.0.0.1",
		"nameserver router", "# nameserver 192.0.2.1", "search 192.0.2.1", "options edns0",
		"nameserver 10.43.0.254", "nameserver ::ffff:10.43.0.254 # the cluster's",
	}
	usable := []string{"nameserver 192.0.2.1", "nameserver 2001:db8::1", "nameserver fe80::1%eth0", "nameserver 192.0.2.1 # router"}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 1000 {
		var text string
		var want bool
		for range random.IntN(5) {
			line := pick(useless...)
			if random.IntN(4) == 0 {
				line, want = pick(usable...), true
			}
			text += pick("", "  ") + strings.ReplaceAll(line, " ", pick(" ", "\t", "  ")) + pick("\n", "\r\n", " \n\n")
		}
		kept := withoutServer(text, netip.MustParseAddr("10.43.0.254"))
		if namesOutsideServer(kept) != want || strings.Contains(kept, "10.43") || strings.Count(kept, "search") != strings.Count(text, "search") {
			t.Fatalf("%q became %q: want %v", text, kept, want)
		}
	}
}

func FuzzResolvConf(f *testing.F) {
	f.Add("search lan\nnameserver 127.0.0.53\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !namesOutsideServer(text + "\nnameserver 192.0.2.1") {
			t.Error("earlier lines hide a usable server")
		}
		if namesOutsideServer(text) != namesOutsideServer(noResolver+text) {
			t.Error("a loopback server changes the answer")
		}
	})
}
