package health

import (
	"context"
	"slices"

	"appliance/pkg/dashboard/kube"
)

// Latest gives at most limit of the events that q finds, the newest first.
func Latest(ctx context.Context, api kube.Access, q kube.Query, limit int) (events []kube.Event, err error) {
	q.Kind = kube.Events
	err = kube.Each(ctx, api, q, func(e kube.Event) {
		place, _ := slices.BinarySearchFunc(events, e, func(a, b kube.Event) int { return b.Last().Compare(a.Last()) })
		events = slices.Insert(events, place, e)
		events = events[:min(len(events), limit)]
	})
	return events, err
}
