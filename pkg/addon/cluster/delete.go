package cluster

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Delete removes an object if it was made from that source, and nothing says that it
// must stay. It looks for itself, so the caller may have stale news.
func (c *Client) Delete(ctx context.Context, key Key, version, source string) (Live, error) {
	resource, err := c.kinds.find(ctx, key.WithVersion(version))
	if errors.Is(err, ErrNotServed) {
		return Live{}, nil
	} else if err != nil {
		return Live{}, err
	}
	api := c.metadata.Resource(resource.GroupVersionResource).Namespace(key.Namespace)
	live, err := api.Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return Live{}, ignoreNotFound(err)
	}
	if m, marked := markOf(key, live); !marked || m.Source != source || whyKept(key, m, live) != "" || live.DeletionTimestamp != nil {
		return Live{}, nil
	}
	// By default a Job would leave its pods behind.
	err = api.Delete(ctx, key.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return Live{Written: err == nil}, ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
