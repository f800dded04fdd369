package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"

	"github.com/spf13/cobra"

	"appliance/pkg/config"
	"appliance/pkg/datadir"
	"appliance/pkg/pki"
	"appliance/pkg/status"
)

var errAdminKey = errors.New("only root may read the admin's key; use sudo")

// advertisedURL is where other machines reach the server that has the directory.
func advertisedURL(dir datadir.Dir) (string, error) {
	run, err := status.LastRun(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && run.URL == "" {
		return "", fmt.Errorf("no server has started with data directory %s; run this on a server, or name its --data-dir", dir)
	}
	return run.URL, err
}

func kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an admin kubeconfig for use from another machine",
		Args:  cobra.NoArgs,
	}
	flags := config.AddFlags(command.Flags(), "data-dir")
	server := command.Flags().String("server", "", "`URL` of the API, whose host must be the node's or a tls-san (default: the advertised address)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if parsed, err := url.Parse(*server); *server != "" && (err != nil || parsed.Scheme != "https" || parsed.Hostname() == "") {
			return fmt.Errorf("--server: %q is not an HTTPS URL; write one like https://k8s.example.com:6443", *server)
		}
		dir := dataDir(flags)
		advertised, err := advertisedURL(dir)
		if err != nil {
			return err
		}
		text, err := pki.Store(dir.PKI()).PortableKubeconfig(pki.Admin, cmp.Or(*server, advertised))
		if errors.Is(err, fs.ErrPermission) {
			return errAdminKey
		} else if err != nil {
			return err
		}
		_, err = command.OutOrStdout().Write(text)
		return err
	}
	return command
}
