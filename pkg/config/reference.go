package config

import (
	"fmt"
	"strings"
)

// Reference is the options as Markdown, for the manual.
func Reference() string {
	var text strings.Builder
	for _, g := range groups() {
		fmt.Fprintf(&text, "### %s\n\n| Option | Default | Sets |\n| --- | --- | --- |\n", g.title)
		for _, o := range g.options {
			name, fallback := "`"+o.name+"`", ""
			usage, _, _ := strings.Cut(strings.ReplaceAll(o.usage, "`", ""), repeatable)
			usage, described, _ := strings.Cut(usage, " (default: ")
			if o.kind == kindList {
				name += " (list)"
			}
			switch {
			case described != "":
				fallback = strings.TrimSuffix(described, ")") + " "
			case o.fallback != "":
				fallback = "`" + o.fallback + "` "
			case o.kind == kindToggle:
				fallback = "`false` "
			}
			fmt.Fprintf(&text, "| %s | %s| %s |\n", name, fallback, usage)
		}
		text.WriteString("\n")
	}
	return text.String()
}
