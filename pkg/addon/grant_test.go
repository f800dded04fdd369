package addon

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestSlugsAreNamesAndDiffer(t *testing.T) {
	files := map[string]string{}
	for _, file := range []string{
		"web.yaml", "web.yml", "Web.yaml", "web/a.yaml", "web-a.yaml", "web a.yaml", "日本.yaml", "中国.yaml", "-.yaml", "a\nkind: x.yaml",
		strings.Repeat("a", 200) + "1.yaml", strings.Repeat("a", 200) + "2.yaml",
	} {
		name := slug(file)
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 || files[name] != "" {
			t.Errorf("%q gives %q, as does %q: %v", file, name, files[name], problems)
		}
		files[name] = file
	}
	if files["web"] != "web.yaml" {
		t.Errorf("a plain name is not kept: %v", files)
	}
}
