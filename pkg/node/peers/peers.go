// Package peers tells whether a node is the cluster's only one.
package peers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Watch calls report at first, and whenever a Node comes or goes, until that
// returns false or ctx ends. The client must be allowed to list Nodes.
func Watch(ctx context.Context, config *rest.Config, nodeName string, report func(alone bool) (more bool)) error {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	nodes := metadatainformer.NewFilteredMetadataInformer(client, corev1.SchemeGroupVersion.WithResource("nodes"), "", 0, nil, nil).Informer()
	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	if _, err := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go nodes.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", nodes.HasSyncedChecker()) {
		return ctx.Err()
	}
	for report(!slices.ContainsFunc(nodes.GetStore().ListKeys(), func(name string) bool { return name != nodeName })) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
	return nil
}
