package dist

import (
	"fmt"
	"strings"
	"testing"
)

// versions makes a history, and gives the packages' version after each step.
func versions(t *testing.T) (all []string) {
	need(t, "git")
	s := newSandbox(t)
	s.relocate("packaging/version.sh")
	s.env = append(s.env, "GIT_CEILING_DIRECTORIES="+s.dir+"/..", "GIT_CONFIG_NOSYSTEM=1", "GIT_COMMITTER_DATE=2030-01-02T03:04:05Z")
	s.write(".gitconfig", "[user]\nname = test\nemail = test@localhost\n")
	const commit = "echo >>file && git add file && git commit -qm change"
	for _, step := range []struct{ do, want string }{
		{"true", "0.0.0"},
		{"git init -q && " + commit, "0.0.0+1.20300102030405.gHASH"},
		{"GIT_COMMITTER_DATE=2030-01-02T03:04:06Z git commit -q --amend -m other", "0.0.0+1.20300102030406.gHASH"},
		{"for i in 2 3 4 5 6 7 8 9; do " + commit + "; done", "0.0.0+9.20300102030405.gHASH"},
		{commit, "0.0.0+10.20300102030405.gHASH"},
		{"echo >>file", "0.0.0+10.20300102030405.gHASH.dirty"},
		{commit + " && git tag v1.2-rc-1", "1.2.0~rc.1"},
		{commit, "1.2.0~rc.1+1.20300102030405.gHASH"},
		{commit + " && git tag v1.2", "1.2.0"},
		{"echo >>file", "1.2.0+0.20300102030405.dirty"},
		{commit, "1.2.0+1.20300102030405.gHASH"},
		{commit + " && git tag nightly", "1.2.0+2.20300102030405.gHASH"},
		{commit + " && git tag 1.2.1+site", "1.2.1"},
		{commit + " && git tag v1.10.0", "1.10.0"},
	} {
		got := strings.Fields(output(t, s.command("sh", "-ec", step.do+`
			./script "$(git describe --tags --always --dirty || echo unknown)"
			git rev-parse --short HEAD || echo none`)))
		if want := strings.Replace(step.want, "HASH", got[1], 1); got[0] != want {
			t.Errorf("after %s: got %s, not %s", step.do, got[0], want)
		}
		all = append(all, got[0])
	}
	// An abbreviated hash may be all digits.
	if got := output(t, s.command("./script", "1234567")); got != "1.10.0\n" {
		t.Errorf("a hash of digits gives %s", got)
	}
	return all
}

func TestVersionsRise(t *testing.T) {
	all := versions(t)
	t.Run("dpkg", func(t *testing.T) {
		s, dpkg := newSandbox(t), need(t, "dpkg")
		for n, later := range all[1:] {
			s.expect(s.run(s.command(dpkg, "--validate-version", later)), 0, "")
			if s.run(s.command(dpkg, "--compare-versions", all[n]+"-1", "lt", later+"-1")).status != 0 {
				t.Errorf("%s is not before %s", all[n], later)
			}
		}
	})
	t.Run("rpm", func(t *testing.T) {
		s, rpm := newSandbox(t), need(t, "rpm")
		for n, later := range all[1:] {
			if output(t, s.command(rpm, "--eval", fmt.Sprintf("%%{lua:print(rpm.vercmp(%q, %q))}", all[n], later))) != "-1\n" {
				t.Errorf("%s is not before %s", all[n], later)
			}
		}
	})
}
