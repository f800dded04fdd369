package dist

import (
	"strings"
	"testing"
)

const (
	unitFile       = "/etc/systemd/system/appliance.service"
	packagedBinary = "/usr/bin/appliance"
)

// runMaintainerScript runs one on a machine whose unit, if any, starts execStart,
// and whose programs end with status.
func runMaintainerScript(t *testing.T, script, args, execStart, status string) (*sandbox, result) {
	s := newSandbox(t)
	s.relocate("packaging/"+script+".sh", unitFile, packagedBinary)
	s.standIn("systemctl", "exit "+status)
	s.write(packagedBinary, recorder("appliance")+"exit "+status)
	if execStart != "" {
		s.write(unitFile, "[Service]\nExecStart="+strings.Replace(execStart, "/", s.dir+"/", 1)+"\n")
	}
	return s, s.run(s.command("./script", strings.Fields(args)...))
}

func TestPackagesTouchOnlyTheirOwnService(t *testing.T) {
	const (
		ours      = packagedBinary + " server"
		restart   = "systemctl|try-restart|--no-block|appliance.service\n"
		uninstall = "appliance|uninstall|--keep-data\n"
	)
	for n, c := range []struct{ script, args, execStart, want string }{
		{"postinstall", "configure 1.0-1", ours, restart},
		{"postinstall", "2", ours, restart},
		{"postinstall", "2", `"` + packagedBinary + `" agent`, restart},
		{"postinstall", "configure", ours, ""},
		{"postinstall", "1", ours, ""},
		{"postinstall", "abort-remove", ours, ""},
		{"postinstall", "2", "", ""},
		{"postinstall", "2", "/usr/local/bin/appliance server", ""},
		{"postinstall", "2", packagedBinary + ".old server", ""},
		{"preremove", "remove", ours, uninstall},
		{"preremove", "0", ours, uninstall},
		{"preremove", "upgrade 2.0-1", ours, ""},
		{"preremove", "failed-upgrade 1.0-1", ours, ""},
		{"preremove", "1", ours, ""},
		{"preremove", "remove", "", ""},
		{"preremove", "remove", "/usr/local/bin/appliance server", ""},
	} {
		s, got := runMaintainerScript(t, c.script, c.args, c.execStart, "0")
		if calls := s.read("calls"); got != (result{}) || calls != c.want {
			t.Errorf("row %d, %+v: called %q, and ended with %+v", n, c, calls, got)
		}
	}
}

func TestAFailedRestartLetsTheUpgradeFinish(t *testing.T) {
	s, got := runMaintainerScript(t, "postinstall", "2", packagedBinary, "1")
	s.expect(got, 0, "was not restarted")
}

func TestAFailedUninstallKeepsThePackage(t *testing.T) {
	s, got := runMaintainerScript(t, "preremove", "remove", packagedBinary, "1")
	s.expect(got, 1, "the package stays")
}
