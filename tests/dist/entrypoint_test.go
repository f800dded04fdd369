package dist

import (
	"os"
	"strings"
	"testing"
)

const cgroups = "/sys/fs/cgroup"

// newContainer has plain files for a v2 cgroup of its own, and stand-ins for mount and appliance.
func newContainer(t *testing.T) *sandbox {
	s := newSandbox(t)
	s.relocate("packaging/entrypoint.sh", cgroups)
	s.standIn("appliance", "")
	s.standIn("mount", "")
	s.write("stand-ins/mountpoint", "#!/bin/sh\n[ \"$2\" = /run/netns ]")
	s.write(cgroups+"/cgroup.type", "domain\n")
	s.write(cgroups+"/cgroup.controllers", "cpu memory pids\n")
	s.write(cgroups+"/cgroup.procs", "1\n7\n")
	return s
}

func TestTheEntryPointPreparesForEitherRole(t *testing.T) {
	for _, role := range []string{"server", "agent"} {
		s := newContainer(t)
		s.expect(s.run(s.command("./script", role, "a b")), 0, "")
		s.expectFile(cgroups+"/init/cgroup.procs", "1\n7\n")
		s.expectFile(cgroups+"/cgroup.subtree_control", "+cpu +memory +pids\n")
		const tmpfs = "mount|--mkdir|-t|tmpfs|-o|mode=755|tmpfs|/run/"
		s.expectFile("calls", "mount|--make-rshared|/\n"+tmpfs+"appliance\n"+tmpfs+"containerd\nappliance|"+role+"|a b\n")
	}
}

func TestTheEntryPointNeedsNoPrivilegeForOtherCommands(t *testing.T) {
	for _, args := range [][]string{{"version"}, {"server", "--help"}, {"kubectl", "logs", "server"}} {
		s := newContainer(t)
		s.expect(s.run(s.command("./script", args...)), 0, "")
		s.expectFile("calls", "appliance|"+strings.Join(args, "|")+"\n")
	}
}

func TestTheEntryPointLeavesCgroupV1Alone(t *testing.T) {
	s := newContainer(t)
	must(t, os.Remove(s.path(cgroups+"/cgroup.controllers")))
	s.expect(s.run(s.command("./script", "server")), 0, "")
	s.expectFile(cgroups+"/init/cgroup.procs", "")
}

func TestTheEntryPointNamesTheMissingFlag(t *testing.T) {
	for _, c := range []struct{ fault, saying string }{
		{"echo exit 32 >>stand-ins/mount", "can't mount; run it with --privileged"},
		{"rm ." + cgroups + "/cgroup.type", "--cgroupns=private"},
		{"touch ." + cgroups + "/init", "can't make cgroups; run it with --privileged"},
		{"mkdir ." + cgroups + "/cgroup.subtree_control", "won't pass on its controllers"},
	} {
		s := newContainer(t)
		output(t, s.command("sh", "-c", c.fault))
		s.expect(s.run(s.command("./script", "server")), 1, c.saying)
		if strings.Contains(s.read("calls"), "appliance|") {
			t.Errorf("after %s, the server was started", c.fault)
		}
	}
}
