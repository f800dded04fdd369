package addon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

const (
	fieldManager = "appliance"
	// hashAnnotation shows that a manifest has changed, also when it only lost
	// a field.
	hashAnnotation = "addon.appliance.local/hash"
)

type applier struct {
	client dynamic.Interface
	mapper meta.ResettableRESTMapper
}

func newApplier(config *rest.Config) (applier, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // it sends one request at a time
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return applier{}, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return applier{}, err
	}
	return applier{client, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))}, nil
}

// applyAll tries every object, so that one that fails blocks no other.
func (a applier) applyAll(ctx context.Context, objects []object) error {
	var failures []error
	for _, o := range objects {
		if err := a.apply(ctx, o.Unstructured); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", o, err))
		}
	}
	return errors.Join(failures...)
}

// apply sends no write if the object is as it should be. Even a write that
// changes nothing goes through admission, where a webhook that is down until
// the control plane is online would keep it from ever getting there.
func (a applier) apply(ctx context.Context, manifest *unstructured.Unstructured) error {
	kind := manifest.GroupVersionKind()
	mapping, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		a.mapper.Reset()
		return err
	}
	want, err := withHash(manifest)
	if err != nil {
		return err
	}
	resource := a.client.Resource(mapping.Resource).Namespace(want.GetNamespace())
	live, err := resource.Get(ctx, want.GetName(), metav1.GetOptions{})
	if err == nil && covers(live.Object, want.Object) {
		return nil
	} else if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	_, err = resource.Apply(ctx, want.GetName(), want, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return err
}

func withHash(manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	text, err := manifest.MarshalJSON()
	if err != nil {
		return nil, err
	}
	hashed := manifest.DeepCopy()
	hash := fmt.Sprintf("%x", sha256.Sum256(text))
	return hashed, unstructured.SetNestedField(hashed.Object, hash, "metadata", "annotations", hashAnnotation)
}

// covers tells whether live has every field of want, with the same value. Both
// are decoded JSON of any kind of object.
func covers(live, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := live.(map[string]any)
		for key, value := range want {
			ok = ok && covers(fields[key], value)
		}
		return ok
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, want, covers)
	}
	return live == want
}
