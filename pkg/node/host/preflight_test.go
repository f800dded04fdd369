package host

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestMissingControllers(t *testing.T) {
	v1 := func(options ...string) (mounts []*mountinfo.Info) {
		for _, option := range options {
			mounts = append(mounts, &mountinfo.Info{FSType: "cgroup", VFSOptions: "rw," + option})
		}
		return mounts
	}
	for name, test := range map[string]struct {
		err  error
		want string
	}{
		"v2":                     {checkControllers(true, []string{"cpuset", "cpu", "io", "memory", "pids"}, nil), ""},
		"v2 on a Raspberry Pi":   {checkControllers(true, []string{"cpuset", "cpu", "io", "pids"}, nil), "memory"},
		"v1, some mounted twice": {checkControllers(false, nil, v1("cpu,cpuacct", "cpuset", "memory", "pids", "devices", "xattr,name=systemd")), ""},
		"v1 without two":         {checkControllers(false, nil, v1("cpuacct", "cpuset", "pids", "devices")), "cpu memory"},
	} {
		var missing []string
		for _, match := range regexp.MustCompile(`cgroup_enable=(\w+)`).FindAllStringSubmatch(fmt.Sprint(test.err), -1) {
			missing = append(missing, match[1])
		}
		if got := strings.Join(missing, " "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
