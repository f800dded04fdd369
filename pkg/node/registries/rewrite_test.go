package registries

import "testing"

func TestTheFirstRewriteThatMatchesCounts(t *testing.T) {
	rules := Rewrites{{"^library/(.*)", "hub/$1"}, {"^hub/", "twice/"}, {`^(\w+)/(?P<name>app)$`, "${name}_of/$1"}}
	for repository, want := range map[string]string{"library/app": "hub/app", "team/app": "app_of/team", "my/library/a": "my/library/a"} {
		if got := rules.apply(repository); got != want {
			t.Errorf("%s became %s", repository, got)
		}
	}
}
