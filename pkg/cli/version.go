package cli

import (
	"github.com/spf13/cobra"

	"appliance/pkg/base/version"
)

func versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the releases in this binary", Args: cobra.NoArgs}
	return withReport(command, "text", func([]string) (version.Info, error) { return version.Get(), nil })
}
