package host

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"k8s.io/component-helpers/node/util/sysctl"
	sysctltest "k8s.io/component-helpers/node/util/sysctl/testing"
)

type readOnlySettings struct{ sysctl.Interface }

func (readOnlySettings) SetSysctl(string, int) error { return syscall.EROFS }

func TestInotifyLimits(t *testing.T) {
	names := []string{"fs/inotify/max_user_instances", "fs/inotify/max_user_watches"}
	for _, c := range []struct {
		before, after [2]int
		readOnly      bool
		remedy        string
	}{
		{before: [2]int{128, 8192}, after: [2]int{8192, 524288}},
		{before: [2]int{1024, 1048576}, after: [2]int{8192, 1048576}},
		{before: [2]int{65536, 93235}, after: [2]int{65536, 524288}},
		{before: [2]int{1024, 93235}, after: [2]int{1024, 93235}, readOnly: true},
		{before: [2]int{128, 93235}, after: [2]int{128, 93235}, readOnly: true, remedy: "`sysctl fs.inotify.max_user_instances=8192`"},
	} {
		kernel := sysctltest.NewFake()
		for i, name := range names {
			kernel.Settings[name] = c.before[i]
		}
		var settings sysctl.Interface = kernel
		if c.readOnly {
			settings = readOnlySettings{kernel}
		}
		if err := raiseInotifyLimits(settings); (err == nil) != (c.remedy == "") || !strings.Contains(fmt.Sprint(err), c.remedy) {
			t.Errorf("%+v: %v", c, err)
		}
		for i, name := range names {
			if got := kernel.Settings[name]; got != c.after[i] {
				t.Errorf("%+v: %s is %d", c, name, got)
			}
		}
	}
}
