package cli

import (
	"context"

	"github.com/spf13/cobra"

	"appliance/pkg/config"
	"appliance/pkg/process/status"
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
	wait := command.Flags().String("wait", "", "first wait until all is ready or, with --wait=NAME, that `component`, and then exit 0")
	command.Flags().Lookup("wait").NoOptDefVal = status.All
	timeout := command.Flags().Duration("timeout", 0, "give up that wait after this `duration` (default: never)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		dir := dataDir(flags)
		if *wait != "" {
			return await(command, *timeout, func(ctx context.Context, progress func(string)) error {
				report, err := status.Await(ctx, dir, *wait, progress)
				if err != nil {
					return err
				}
				return format.print(report)
			})
		}
		report, err := status.Query(command.Context(), dir)
		if err != nil {
			return err
		}
		return format.printVerdict(report, report.Ready)
	}
	return command
}
