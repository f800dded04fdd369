package apiserver

import (
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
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

// earlyHook has begun its sleep, and ends with run.
type earlyHook struct {
	name, group string
	run         server.PostStartHookFunc
}

// startHooksEarly has those hooks sleep while the servers are configured and built.
// What they will make depends on the feature gates, which must be settled.
func startHooksEarly(ctx context.Context) (hooks []earlyHook, err error) {
	for _, group := range []sleeper{rbac.RESTStorageProvider{}, scheduling.RESTStorageProvider{}} {
		name, hook, err := group.PostStartHook()
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, earlyHook{name, group.GroupName(), startEarly(ctx, hook)})
	}
	return hooks, nil
}

// replaceHooks keeps the groups from adding their own. Its result gives the early ones to
// the first server of the chain, which runs the hooks of all.
func replaceHooks(config *server.Config, hooks []earlyHook) func(*server.GenericAPIServer) error {
	var wanted []earlyHook
	for _, hook := range hooks {
		if config.MergedResourceConfig.AnyResourceForGroupEnabled(hook.group) {
			wanted = append(wanted, hook)
			config.DisabledPostStartHooks.Insert(hook.name)
		}
	}
	return func(first *server.GenericAPIServer) (err error) {
		for _, hook := range wanted {
			config.DisabledPostStartHooks.Delete(hook.name)
			err = errors.Join(err, first.AddPostStartHook(hook.name, hook.run))
		}
		return err
	}
}

// startEarly runs a hook whose requests are held until its turn, which also tells where they go.
func startEarly(ctx context.Context, hook server.PostStartHookFunc) server.PostStartHookFunc {
	way, result := &held{turn: make(chan struct{})}, make(chan error, 1)
	client := &rest.Config{Host: "https://loopback.invalid", Transport: way, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf}}
	go func() { result <- hook(server.PostStartHookContext{Context: ctx, LoopbackClientConfig: client}) }()
	return func(at server.PostStartHookContext) error {
		if err := way.open(at.LoopbackClientConfig); err != nil {
			return err
		}
		if <-result == nil {
			return nil
		}
		// On a slow machine, the wait has used up its time.
		return hook(at)
	}
}

// held is a transport to a server that doesn't exist yet.
type held struct {
	// turn is closed once the rest is set.
	turn chan struct{}
	host string
	next http.RoundTripper
}

func (h *held) open(loopback *rest.Config) error {
	address, _, err := rest.DefaultServerUrlFor(loopback)
	if err != nil {
		return err
	}
	if h.next, err = rest.TransportFor(loopback); err != nil {
		return err
	}
	h.host = address.Host
	close(h.turn)
	return nil
}

func (h *held) RoundTrip(request *http.Request) (*http.Response, error) {
	<-h.turn
	request = request.Clone(request.Context())
	request.URL.Host, request.Host = h.host, h.host
	return h.next.RoundTrip(request)
}
