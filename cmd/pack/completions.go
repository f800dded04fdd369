package main

import (
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"
)

// writeCompletions gives what `appliance completion` does, without running a
// binary that may be another architecture's. The scripts hold no command but
// the root: they ask the binary for the rest.
func writeCompletions(dir string) error {
	root := &cobra.Command{Use: "appliance"}
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(dir, "completion.bash"), true),
		root.GenZshCompletionFile(filepath.Join(dir, "completion.zsh")),
		root.GenFishCompletionFile(filepath.Join(dir, "completion.fish"), true),
	)
}
