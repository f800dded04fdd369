package registration

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"appliance/pkg/lifecycle"
)

const hint = "this server is tainted NoSchedule and the cluster has no other node, so ordinary pods stay Pending; start it with --schedulable to run them here"

// hintWhileAlone is ready until ctx ends, with the hint whenever it applies.
func hintWhileAlone(ctx context.Context, h *lifecycle.Handle, opts Options) error {
	client, err := metadata.NewForConfig(opts.Client)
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
	go nodes.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", nodes.HasSyncedChecker()) {
		return nil
	}
	for {
		if slices.ContainsFunc(nodes.GetStore().ListKeys(), func(name string) bool { return name != opts.NodeName }) {
			h.Ready()
		} else {
			h.ReadyWith(hint)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}
