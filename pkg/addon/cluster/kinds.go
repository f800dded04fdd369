package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The API serves a new kind a moment after it has accepted its definition.
const (
	newKindPoll    = 50 * time.Millisecond
	newKindTimeout = 5 * time.Second
)

// ErrNotServed says that the kind is misspelt, or not yet defined.
var ErrNotServed = errors.New("the API serves no such kind")

// Resource is where the API serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// GroupKind returns the kind that the resource serves.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// find returns the resource that serves a kind. It asks discovery for one group and version at a time, so an extension
// server that is down holds up only its own objects.
func (c *Client) find(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	if resource, ok := c.resources.Load(kind); ok {
		return resource.(Resource), nil
	}
	version := kind.GroupVersion()
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, version.String())
	if err == nil {
		for _, r := range list.APIResources {
			if !strings.Contains(r.Name, "/") {
				c.resources.Store(version.WithKind(r.Kind), Resource{version.WithResource(r.Name), r.Kind, r.Namespaced})
			}
		}
	} else if !apierrors.IsNotFound(err) {
		return Resource{}, err
	}
	if resource, ok := c.resources.Load(kind); ok {
		return resource.(Resource), nil
	}
	return Resource{}, fmt.Errorf("%w in %s; check apiVersion and kind, or add its CustomResourceDefinition",
		ErrNotServed, version)
}

func (c *Client) await(ctx context.Context, kind schema.GroupVersionKind) (resource Resource, err error) {
	// The last error of find says more than a timeout would.
	_ = wait.PollUntilContextTimeout(ctx, newKindPoll, newKindTimeout, true, func(context.Context) (bool, error) {
		resource, err = c.find(ctx, kind)
		return !errors.Is(err, ErrNotServed), nil
	})
	return resource, err
}
