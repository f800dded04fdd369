package apiserver

import (
	"context"
	"net/http"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"
	rbac "k8s.io/kubernetes/pkg/registry/rbac/rest"
	scheduling "k8s.io/kubernetes/pkg/registry/scheduling/rest"
)

// sleeper is a group whose start-up hook sleeps for a second before its first try.
type sleeper interface {
	server.PostStartHookProvider
	GroupName() string
}

// startHooksEarly has those hooks sleep while the servers are built. Its result gives them to
// the first server of the chain, which runs the hooks of all.
func startHooksEarly(ctx context.Context, config *server.Config) (func(*server.GenericAPIServer) error, error) {
	hooks := map[string]server.PostStartHookFunc{}
	for _, group := range []sleeper{rbac.RESTStorageProvider{}, scheduling.RESTStorageProvider{}} {
		name, hook, err := group.PostStartHook()
		if err != nil {
			return nil, err
		}
		if config.MergedResourceConfig.AnyResourceForGroupEnabled(group.GroupName()) {
			hooks[name] = startEarly(ctx, hook, config.LoopbackClientConfig)
			config.DisabledPostStartHooks.Insert(name)
		}
	}
	return func(first *server.GenericAPIServer) error {
		for name, hook := range hooks {
			config.DisabledPostStartHooks.Delete(name)
			if err := first.AddPostStartHook(name, hook); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// startEarly runs a hook whose requests are held until its turn.
func startEarly(ctx context.Context, hook server.PostStartHookFunc, loopback *rest.Config) server.PostStartHookFunc {
	turn, result := make(chan struct{}), make(chan error, 1)
	held := rest.CopyConfig(loopback)
	held.Wrap(func(next http.RoundTripper) http.RoundTripper { return heldUntil{turn, next} })
	go func() { result <- hook(server.PostStartHookContext{Context: ctx, LoopbackClientConfig: held}) }()
	return func(at server.PostStartHookContext) error {
		close(turn)
		if <-result == nil {
			return nil
		}
		// On a slow machine, the wait has used up its time.
		return hook(at)
	}
}

type heldUntil struct {
	turn <-chan struct{}
	next http.RoundTripper
}

func (h heldUntil) RoundTrip(request *http.Request) (*http.Response, error) {
	<-h.turn
	return h.next.RoundTrip(request)
}
