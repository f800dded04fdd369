// Package dashboard is the web server in the dashboard's pod. It renders each page from
// what the API shows to the viewer's own token, and keeps nothing of the cluster.
package dashboard

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"appliance/pkg/addon/dashboard/facts"
	"appliance/pkg/addon/dashboard/kube"
	"appliance/pkg/addon/dashboard/session"
	"appliance/pkg/addon/dashboard/settings"
)

// Options configures the server.
type Options struct {
	// Listen and API are each a host and a port.
	Listen, API string
	// AccountDir has the service account's token and ca.crt, and TLSDir has tls.crt and tls.key.
	AccountDir, TLSDir string
	// LendAccount lets anyone act as the pod's own account.
	LendAccount bool
	Log         *slog.Logger
}

type server struct {
	Options
	client   *kube.Client
	settings *settings.Source
	// links holds the sign-in links that have yet to be used.
	sessions, links session.Store
}

// Run serves until ctx ends.
func Run(ctx context.Context, opts Options) error {
	s := &server{Options: opts, client: kube.NewClient(opts.API, filepath.Join(opts.AccountDir, "ca.crt"))}
	s.settings = settings.NewSource(s.readSettings)
	if _, err := s.certificate(nil); err != nil {
		return fmt.Errorf("%w; mount the Secret %s at %s", err, facts.Name, opts.TLSDir)
	}
	web := &http.Server{
		Addr: opts.Listen, Handler: s.routes(), TLSConfig: &tls.Config{GetCertificate: s.certificate},
		ReadHeaderTimeout: requestTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxForm,
		ErrorLog: log.New(serverLog{opts.Log}, "", 0),
	}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })() // the process ends
	opts.Log.Info("serving", "address", opts.Listen)
	if err := web.ListenAndServeTLS("", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// certificate reads the files for each connection, so it follows their renewal.
func (s *server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(s.TLSDir, "tls.crt"), filepath.Join(s.TLSDir, "tls.key"))
	return &pair, err
}

func (s *server) ownAccess() (kube.Access, error) {
	token, err := os.ReadFile(filepath.Join(s.AccountDir, "token"))
	return s.client.As(strings.TrimSpace(string(token))), err
}

func (s *server) readSettings(ctx context.Context) (map[string]string, error) {
	api, err := s.ownAccess()
	if err != nil {
		return nil, err
	}
	ref := kube.Ref{Kind: kube.ConfigMaps, Namespace: facts.Namespace, Name: facts.Name}
	object, err := kube.Get[struct{ Data map[string]string }](ctx, api, ref.Path(), nil)
	return object.Data, err
}

// serverLog leaves out the handshakes that each browser breaks off before it asks its user about the certificate.
type serverLog struct{ log *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.Contains(text, "TLS handshake error") {
		l.log.Warn(text)
	}
	return len(line), nil
}
