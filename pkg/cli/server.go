package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"appliance/pkg/config"
	"appliance/pkg/logging"
	"appliance/pkg/role"
)

func serverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "server",
		Short: "Run a server",
		Long: `Run a server: etcd, the apiserver, the controller-manager and the scheduler,
and a node with containerd, the kubelet and the service proxy. Ordinary pods run
on that node only with --schedulable.

Each flag is also a key in the config file, and a variable such as
APPLIANCE_DATA_DIR. Flags beat variables, which beat files.`,
		Args: cobra.NoArgs,
	}
	flags := config.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		c, err := config.Load(flags, os.Getenv)
		if err != nil {
			return err
		}
		ctx, release := untilSignal(command.Context())
		defer release()
		log := logging.New(os.Stderr, logging.Options{JSON: c.LogFormat == config.LogJSON, Debug: c.Debug})
		err = role.Server(ctx, c, log)
		if err != nil && c.LogFormat == config.LogJSON {
			log.WithField("component", "supervisor").Error(err)
			return errReported
		}
		return err
	}
	return command
}

func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	// Go would end the process when whatever reads its log goes away.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, release := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	// The orderly stop writes to the log and the disk, and either may hang.
	context.AfterFunc(ctx, func() { time.AfterFunc(role.StopLimit, func() { os.Exit(1) }) })
	return ctx, release
}
