package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"appliance/pkg/base/backoff"
	"appliance/pkg/kube/manifest"
	"appliance/pkg/kube/reconcile"
)

const (
	rewatchPause     = time.Second
	lastRewatchPause = 30 * time.Second
	listTimeout      = time.Minute
	// A watch is reported after lastingFailures in a row, which take at least seven seconds.
	lastingFailures = 4
)

// Observation is what a watch has seen of one object.
type Observation struct {
	Key Key
	// Version is the API version in which it was seen.
	Version string
	// ResourceVersion is empty if the object was deleted or has lost its mode label.
	ResourceVersion string
	// Origin is zero unless it was applied from a manifest.
	Origin Origin
	// Kept is the reason why the object must not be pruned, if there is one.
	Kept string
}

// Event is a watch event: either one change or a full list.
type Event struct {
	// Scope is the scope that was passed to Watch.
	Scope        Key
	Observations []Observation
	// FullList is true if the scope has no objects but those observed.
	FullList bool
}

func (r Resource) observe(live *metav1.PartialObjectMetadata) Observation {
	o := Observation{Key: Key{r.GroupKind(), live.Namespace, live.Name}, Version: r.Version}
	o.ResourceVersion = live.ResourceVersion
	if owner, owned := ownershipOf(o.Key, live); owned {
		o.Origin, o.Kept = owner.Origin, whyKept(o.Key, owner, live)
	}
	return o
}

// Watch watches the metadata of the object that scope names or, if scope names only a kind, of all objects of that kind
// that have a mode label. It returns when ctx ends or the kind is no longer served. It backs off while it fails. Once
// failures last, it calls health with each, and then with nil when it recovers.
//
// It does not use reconcile.Cache, because client-go's reflector hides failures that users must see: it swallows a
// watch's error events, and retries a 429 for ever. The reflector's first list may also be stale, which pruning cannot
// allow.
func (c *Client) Watch(ctx context.Context, resource Resource, scope Key, handle func(Event), health func(error)) {
	failures, retry := 0, backoff.New(rewatchPause, lastRewatchPause)
	recovered := func() {
		if failures >= lastingFailures {
			health(nil)
		}
		failures, retry = 0, backoff.New(rewatchPause, lastRewatchPause)
	}
	for {
		pause := rewatchPause
		switch err := c.watchOnce(ctx, resource, scope, handle, recovered); {
		case ctx.Err() != nil, apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
			return
		case err == nil, apierrors.IsResourceExpired(err), apierrors.IsGone(err):
			recovered()
		default:
			pause = retry.Step()
			if failures++; failures >= lastingFailures {
				health(err)
			}
		}
		if !backoff.Sleep(ctx, pause) {
			return
		}
	}
}

func (c *Client) list(ctx context.Context, resource Resource, scope Key) ([]Observation, string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, err := c.metadataOf(resource, scope).List(ctx, listOptions(scope))
	if err != nil {
		return nil, "", err
	}
	observations := make([]Observation, len(list.Items))
	for i := range list.Items {
		observations[i] = resource.observe(&list.Items[i])
	}
	return observations, list.ResourceVersion, nil
}

func (c *Client) metadataOf(resource Resource, key Key) metadata.ResourceInterface {
	return c.metadata.Resource(resource.GroupVersionResource).Namespace(key.Namespace)
}

func listOptions(scope Key) metav1.ListOptions {
	if scope.Name == "" {
		return metav1.ListOptions{LabelSelector: manifest.ModeLabel}
	}
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, scope.Name).String()}
}

// watchOnce lists and then watches. It calls stable once the watch has stayed open for a moment.
func (c *Client) watchOnce(ctx context.Context, resource Resource, scope Key, handle func(Event), stable func()) error {
	observations, version, err := c.list(ctx, resource, scope)
	if err != nil {
		return err
	}
	handle(Event{scope, observations, true})
	options := listOptions(scope)
	options.ResourceVersion = version
	events, err := c.metadataOf(resource, scope).Watch(ctx, options)
	if err != nil {
		return err
	}
	defer events.Stop()
	for lasted := time.After(rewatchPause); ; {
		select {
		case <-lasted:
			stable()
		case event, open := <-events.ResultChan():
			if event.Type == watch.Error {
				return apierrors.FromObject(event.Object)
			}
			live, ok := event.Object.(*metav1.PartialObjectMetadata)
			if !open || !ok {
				return nil
			}
			o := resource.observe(live)
			if event.Type == watch.Deleted {
				o = Observation{Key: o.Key}
			}
			handle(Event{Scope: scope, Observations: []Observation{o}})
		}
	}
}

// Sweep calls found for each kind that has an object of ours, and for each kind that cannot be listed and so may have
// one. Searching avoids a stored list of kinds, which could be lost or fall behind.
func (c *Client) Sweep(ctx context.Context, found func(Resource)) error {
	groups, failed := c.discovery.ServerPreferredResourcesWithContext(ctx)
	for _, group := range groups {
		version, err := schema.ParseGroupVersion(group.GroupVersion)
		if err != nil {
			continue
		}
		for _, served := range group.APIResources {
			// Events are many, are not cached, and expire by themselves.
			if !slices.Contains(served.Verbs, "watch") || !slices.Contains(served.Verbs, "delete") ||
				served.Name == "events" {
				continue
			}
			resource := Resource{version.WithResource(served.Name), served.Kind, served.Namespaced}
			observations, _, err := c.list(ctx, resource, Key{})
			err = reconcile.IgnoreNotFound(err)
			failed = errors.Join(failed, err)
			isOurs := func(o Observation) bool { return o.Origin != Origin{} }
			if err != nil || slices.ContainsFunc(observations, isOurs) {
				found(resource)
			}
		}
	}
	return failed
}
