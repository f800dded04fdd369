package cli

import (
	"github.com/spf13/cobra"

	"appliance/pkg/config"
	"appliance/pkg/status"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show what is ready, and why the rest isn't",
		Long: `Show each component's state or, when the process is down, why it ended.
The exit status is 0 only when all are ready.`,
		Args: cobra.NoArgs,
	}
	flags := config.AddFlags(command.Flags(), "data-dir")
	format := addOutput(command, "text")
	command.RunE = func(command *cobra.Command, _ []string) error {
		report, err := status.Query(command.Context(), dataDir(flags))
		if err != nil {
			return err
		}
		if err := format.print(command.OutOrStdout(), report); err != nil {
			return err
		}
		if !report.Ready {
			return errReported
		}
		return nil
	}
	return command
}
