package pods

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlySandboxesWithALeaseOutsideTheSubnetsAreFound(t *testing.T) {
	dir := t.TempDir()
	subnets := []netip.Prefix{netip.MustParsePrefix("10.42.1.0/24"), netip.MustParsePrefix("fd00:42:0:1::/64")}
	for name, text := range map[string]string{
		"10.42.1.2": "inside\r\neth0", "fd00:42:0:1::2": "inside\r\neth0",
		"10.42.0.2": "both\r\neth0", "fd00:42::2": "both\r\neth0",
		"10.42.1.3": "second\r\neth0", "fd00:42::3": "second\r\neth0",
		"10.42.0.4": "", "lock": "", "last_reserved_ip.0": "10.42.0.4",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := sandboxesOutside(dir, subnets); err != nil || !slices.Equal(got, []string{"both", "second"}) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := sandboxesOutside(filepath.Join(dir, "after-a-boot"), subnets); err != nil || got != nil {
		t.Errorf("with no leases, got %q, %v", got, err)
	}
}
