// Package cluster makes, repairs, watches and deletes addons' objects. All that
// it must remember of an object it writes on that object, in the same request, so
// that no kill can leave the two apart.
package cluster

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Key names an object, in any version. One that has no Namespace belongs to the
// whole cluster.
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
	objects  dynamic.Interface
	metadata metadata.Interface
	kinds    *kinds
}

// New contacts nothing yet.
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
	return &Client{objects, meta, &kinds{api: api, known: map[schema.GroupVersionKind]Resource{}}}, nil
}
