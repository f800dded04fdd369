// Package apiserver runs upstream's kube-apiserver.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	_ "time/tzdata" // CronJobs name time zones, and the host may have none.

	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // as in upstream's main
	_ "k8s.io/component-base/metrics/prometheus/version"  // as in upstream's main
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"appliance/pkg/kube/flags"
	"appliance/pkg/pki"
	"appliance/pkg/process/lifecycle"
)

// Run is the component. It is ready when /readyz passes. It can run only once in a process, and it sets the feature
// gates for the components that start after it.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	completed, err := complete(ctx, opts)
	if err != nil {
		return err
	}
	ready, err := health(opts.PKI.Client(pki.Admin, opts.LocalURL), "/readyz")
	if err != nil {
		return err
	}
	alive, err := health(opts.PKI.Client(pki.Admin, opts.LocalURL), "/livez?exclude=etcd")
	if err != nil {
		return err
	}
	h.Check(ready)

	// Upstream hangs or tries to exit if it is stopped during its start. It keeps no state of its own, so in that case
	// it is left to end with the process.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	running, ended := context.WithCancelCause(ctx)
	defer ended(nil)
	result := make(chan error, 1)
	go func() {
		err := serve(serving, completed, opts)
		stop()
		result <- err
		ended(err)
	}()
	if err := h.Wait(running, "/readyz", ready); err != nil {
		return err
	}
	h.Alive(alive)
	h.Ready()
	<-running.Done()
	stop()
	return <-result
}

// complete does what upstream's command does before it runs, except for taking over the signals and the log.
func complete(ctx context.Context, opts Options) (completed options.CompletedOptions, err error) {
	s := options.NewServerRunOptions()
	sets := s.Flags()
	if err := flags.Parse(sets, opts.args(flags.Extra(sets, opts.Extra)...)); err != nil {
		return completed, err
	}
	if err := opts.Own.apply(s, opts.ClusterDomain); err != nil {
		return completed, err
	}
	address, ok := opts.Listener.Addr().(*net.TCPAddr)
	if !ok {
		return completed, fmt.Errorf("%s is not a TCP address", opts.Listener.Addr())
	}
	s.SecureServing.Listener, s.SecureServing.BindPort = opts.Listener, address.Port

	// Native histograms repeat the classic ones, and their buckets grow by megabytes. The user's gates are set after this.
	if err := feature.DefaultMutableFeatureGate.Set("NativeHistograms=false"); err != nil {
		return completed, err
	}
	globals := s.GenericServerRunOptions.ComponentGlobalsRegistry
	if err := globals.Set(); err != nil {
		return completed, err
	}
	// The controllers would log a warning for each deprecated API they watch.
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	if completed, err = s.Complete(ctx); err != nil {
		return completed, err
	}
	if gates, ok := globals.FeatureGateFor(compatibility.DefaultKubeComponent).(featuregate.MutableFeatureGate); ok {
		gates.AddMetrics()
	}
	globals.AddMetrics()
	return completed, errors.Join(completed.Validate()...)
}
