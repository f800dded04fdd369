package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"appliance/pkg/addon"
	"appliance/pkg/config"
	"appliance/pkg/status"
)

func addonCommand() *cobra.Command {
	command := groupCommand("addon", "List the addons, or check a directory of them")
	command.AddCommand(addonListCommand(), addonCheckCommand())
	return command
}

func addonListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "Show the state of each addon, and why one fails", Args: cobra.NoArgs}
	flags := config.AddFlags(command.Flags(), "data-dir")
	format := addOutput(command, "text")
	command.RunE = func(command *cobra.Command, _ []string) error {
		report, err := status.Fetch[addon.Report](command.Context(), dataDir(flags), addon.Route)
		if errors.Is(err, status.ErrNoAnswer) {
			return errors.New("no server here has come as far as its addons; `appliance status` tells why")
		} else if err != nil {
			return err
		}
		return format.print(command.OutOrStdout(), report)
	}
	return command
}

func addonCheckCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check [DIR]",
		Short: "List the objects in a directory, and its mistakes",
		Long: `List the objects in a directory, by default the addons directory, and its mistakes.
It needs no cluster, so it can't tell whether the API will accept each object.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := config.AddFlags(command.Flags(), "addon-dir")
	format := addOutput(command, "text")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			c, err := config.Load(flags, os.Getenv)
			if err != nil {
				return err
			}
			args = []string{c.Addons.Dir}
		}
		contents, problems := addon.Check(args[0])
		return errors.Join(format.print(command.OutOrStdout(), contents), problems)
	}
	return command
}
