package addon

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"
)

// shown is how many of an addon's problems are printed. The JSON has them all.
const shown = 5

// printable keeps a file's name, or what the API quotes, on one line and from steering a terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }), " ")
}

func table(rows string) string {
	var text strings.Builder
	writer := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	// Writes to a strings.Builder can't fail.
	_, _ = writer.Write([]byte(rows))
	_ = writer.Flush()
	return text.String()
}

// String renders the report for people.
func (r Report) String() string {
	var rows, details strings.Builder
	rows.WriteString("NAME\tCLASS\tSTATE\tAPPLIED\n")
	for _, s := range r {
		fmt.Fprintf(&rows, "%s\t%s\t%s\t%d/%d\n", printable(s.Name), s.Class, s.State, s.Applied, s.Objects)
		if len(s.Problems)+len(s.Kept) > 0 {
			details.WriteString("\n" + lines("", s.Problems) + lines("kept: ", s.Kept))
		}
		if s.Grant != nil {
			fmt.Fprintf(&details, "\n# %s\n%s", printable(s.Grant.File), s.Grant.Manifest)
		}
	}
	return table(rows.String()) + details.String()
}

func lines(lead string, problems []Problem) (text string) {
	for _, problem := range problems[:min(len(problems), shown)] {
		text += lead + problem.String() + "\n"
	}
	if more := len(problems) - shown; more > 0 {
		text += fmt.Sprintf("and %d more; -o json lists all\n", more)
	}
	return text
}

// summary is for `appliance status`: the first problem of each addon that include picks.
func (r Report) summary(include func(Status) bool) string {
	var firsts []string
	for _, s := range r {
		if len(s.Problems) > 0 && include(s) {
			firsts = append(firsts, s.Problems[0].String())
		}
	}
	if len(firsts) == 0 {
		return ""
	}
	return fmt.Sprintf("%d failed (see `appliance addon list`): %s", len(firsts), strings.Join(firsts[:min(len(firsts), shown)], " | "))
}
