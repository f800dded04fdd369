// Package cluster creates, repairs, watches and deletes the objects of addons. Whatever it must remember about an
// object it writes on that object in the same request, so a crash cannot leave the two inconsistent.
package cluster

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Key names an object, regardless of API version. Namespace is empty for a cluster-scoped object.
type Key struct {
	schema.GroupKind
	Namespace, Name string
}

func (k Key) String() string {
	return k.Kind + " " + strings.TrimPrefix(k.Namespace+"/"+k.Name, "/")
}

func (k Key) id() string { return strings.Join([]string{k.Group, k.Kind, k.Namespace, k.Name}, "/") }

// Client acts on the cluster with one identity.
type Client struct {
	objects   dynamic.Interface
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient
	// resources caches discovery, as the Resource of each schema.GroupVersionKind.
	resources sync.Map
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // its callers limit how many requests are under way
	config.WarningHandler = rest.NoWarnings{}
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	meta, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{objects: objects, metadata: meta, discovery: api}, nil
}
