// Package cli is the command line. Its commands parse and print, nothing else.
package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("already reported")

// Run executes a command line, and returns the exit status.
func Run(args []string) int {
	if kubectlArgs, ok := asKubectl(args); ok {
		return runKubectl(kubectlArgs)
	}
	root := &cobra.Command{
		Use:           "appliance",
		Short:         "A whole Kubernetes cluster in one binary",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serverCommand(), statusCommand(), kubectlCommand(), kubeconfigCommand(), configCommand(), versionCommand())
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.SetArgs(args[1:])
	err := root.Execute()
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		complain(err)
	}
	return 1
}

// complain prints each line of err on standard error.
func complain(err error) {
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		if line != "" {
			fmt.Fprintln(os.Stderr, "appliance:", line)
		}
	}
}
