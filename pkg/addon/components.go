package addon

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"appliance/pkg/lifecycle"
)

// Options configures either class of addons.
type Options struct {
	Client *rest.Config
	Values Values
}

// RunBootstrap is the component that applies what the control plane itself
// needs. Its client must be an admin.
func RunBootstrap(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	_, applied, err := prepare("bootstrap/*.yaml", opts)
	if err != nil {
		return err
	}
	if err := h.Wait(ctx, "the bootstrap addons to be accepted", applied); err != nil {
		return err
	}
	return h.Idle(ctx, "")
}

// Run is the component that applies the ordinary addons. It has no deadline for
// that: the cluster's own policies may refuse one, and it works without.
func Run(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	a, applied, err := prepare("*.yaml", opts)
	if err != nil {
		return err
	}
	accounts := a.client.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(metav1.NamespaceSystem)
	if err := h.Wait(ctx, "kube-system's default service account", func(ctx context.Context) error {
		_, err := accounts.Get(ctx, "default", metav1.GetOptions{})
		return err
	}); err != nil {
		return err
	}
	if err := h.WaitForOthers(ctx, "the addons to be accepted", applied); err != nil {
		return err
	}
	return h.Idle(ctx, "")
}

func prepare(pattern string, opts Options) (applier, lifecycle.Probe, error) {
	objects, err := builtin(pattern, opts.Values)
	if err != nil {
		return applier{}, nil, err
	}
	a, err := newApplier(opts.Client)
	return a, func(ctx context.Context) error { return a.applyAll(ctx, objects) }, err
}
