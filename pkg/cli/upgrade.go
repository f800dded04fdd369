package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"appliance/pkg/cluster/upgrade"
	"appliance/pkg/config"
	"appliance/pkg/process/status"
)

func upgradeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "upgrade FILE",
		Short: "Move the running server or agent to the binary in FILE",
		Long: `Check FILE's checksum and release, take a snapshot on a server, and restart with it.
Pods keep running. It replaces the installed binary once all is ready; otherwise the
old one returns. Upgrade the servers first, one at a time.`,
		Args: oneArgument("name the new binary, as in `appliance upgrade ./appliance-linux-amd64`"),
	}
	flags := config.AddFlags(command.Flags(), "data-dir")
	sum := command.Flags().String("sha256", "", "the file's `checksum` (default: from FILE.sha256, or the SHA256SUMS beside it)")
	timeout := command.Flags().Duration("timeout", 5*time.Minute, "`duration` that the new release has to become ready")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		asked, dir, say := upgrade.Request{Timeout: *timeout}, dataDir(flags), sayer(command)
		if asked.Timeout <= 0 {
			return errors.New("--timeout: give a positive duration, like 5m")
		}
		if _, err := os.Stat(args[0]); err != nil {
			return errors.New(err.Error() + "; name the new binary")
		}
		if asked.File, err = filepath.Abs(args[0]); err != nil {
			return err
		}
		if asked.SHA256, err = upgrade.Checksum(asked.File, *sum); err != nil {
			return err
		}
		record, err := status.SendWithin[upgrade.Record](command.Context(), dir, upgrade.Route, asked, transferTimeout)
		if err != nil {
			return needsRunning(err, dir, "server or agent")
		}
		if record.Snapshot != "" {
			say("saved %s", record.Snapshot)
		}
		say("restarting with %s", record.To)
		if err := await(command, 0, func(ctx context.Context, progress func(string)) (err error) {
			record, err = upgrade.Await(ctx, dir, progress)
			return err
		}); err != nil {
			return err
		}
		say("upgraded from %s to %s", record.From, record.To)
		return nil
	}
	return command
}
