package cli

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// output is the -o flag of the commands that report.
type output struct {
	// plain names the format for people.
	plain string
	json  bool
}

func addOutput(command *cobra.Command, plain string) *output {
	o := &output{plain: plain}
	command.Flags().VarP(o, "output", "o", plain+" or json")
	// This fails only for a flag that doesn't exist.
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{plain, "json"}, cobra.ShellCompDirectiveNoFileComp))
	return o
}

func (o *output) Type() string { return "format" }

func (o *output) String() string {
	if o.json {
		return "json"
	}
	return o.plain
}

func (o *output) Set(format string) error {
	if format != o.plain && format != "json" {
		return fmt.Errorf("choose %s or json", o.plain)
	}
	o.json = format == "json"
	return nil
}

func (o *output) print(out io.Writer, report fmt.Stringer) error {
	if !o.json {
		_, err := io.WriteString(out, report.String())
		return err
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
