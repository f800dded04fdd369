package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to one of the API's types.
type Object interface {
	runtime.Object
	metav1.Object
}

// Watched is a Set of any kind.
type Watched interface {
	start(ctx context.Context, l *Loop)
	lack() error
	forget()
}

// Set is objects of one kind as last seen. They are shared, so copy one to change it.
type Set[T Object] struct {
	source *cache.ListWatch
	kind   T
	trim   func(T)

	store   cache.Store
	synced  func() bool
	refusal atomic.Pointer[error]
}

// Query says which objects.
type Query struct {
	Resource string
	// Each of these narrows it, if set.
	Namespace, Name string
}

// Of gives the set of kind, which is an empty object. It is read once a Loop needs it.
func Of[T Object](kind T, client cache.Getter, q Query) *Set[T] {
	return From(kind, cache.NewFilteredListWatchFromClient(client, q.Resource, q.Namespace, func(o *metav1.ListOptions) {
		if q.Name != "" {
			o.FieldSelector = fields.OneTermEqualSelector("metadata.name", q.Name).String()
		}
	}))
}

// From is Of for any source.
func From[T Object](kind T, source *cache.ListWatch) *Set[T] {
	return &Set[T]{source: source, kind: kind}
}

// Trimmed has trim take from each object what need not be kept.
func (s *Set[T]) Trimmed(trim func(T)) *Set[T] {
	s.trim = trim
	return s
}

func (s *Set[T]) start(ctx context.Context, l *Loop) {
	wake := func(any) { l.Wake() }
	var informer cache.Controller
	s.store, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: s.kind,
		ListerWatcher: &cache.ListWatch{
			WatchFuncWithContext: s.source.WatchWithContext,
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				list, err := s.source.ListWithContext(ctx, o)
				if err != nil && ctx.Err() == nil {
					s.refusal.Store(&err)
					l.Wake()
				}
				return list, err
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: wake, DeleteFunc: wake, UpdateFunc: func(_, _ any) { l.Wake() }},
		Transform: func(item any) (any, error) {
			if object, ok := item.(T); ok {
				if object.SetManagedFields(nil); s.trim != nil {
					s.trim(object)
				}
			}
			return item, nil
		},
	})
	s.synced = informer.HasSynced
	// A reflector that backs off from a dead server is slow to end, so no stop waits for it.
	go informer.RunWithContext(ctx)
	l.Go(func() {
		if cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
			l.Wake()
		}
	})
}

func (s *Set[T]) lack() error {
	if s.synced() {
		return nil
	}
	if err := s.refusal.Load(); err != nil {
		return fmt.Errorf("reading from the API: %w", *err)
	}
	return ErrUnread
}

func (s *Set[T]) forget() {
	s.store, s.synced = nil, nil
	s.refusal.Store(nil)
}

// All lists the oldest first.
func (s *Set[T]) All() (all []T) {
	for _, item := range s.store.List() {
		if object, ok := item.(T); ok {
			all = append(all, object)
		}
	}
	slices.SortFunc(all, func(a, b T) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return all
}

// Get gives nil for one that isn't there.
func (s *Set[T]) Get(namespace, name string) T {
	item, _, _ := s.store.GetByKey(cache.NewObjectName(namespace, name).String()) // a cache can't fail
	object, _ := item.(T)
	return object
}

// Singles are objects that are watched one by one, where there are too many or there is no right to watch all.
type Singles[T Object] struct {
	// Open makes the Set of one.
	Open func(types.NamespacedName) *Set[T]
	sets map[types.NamespacedName]*Set[T]
}

// Get is Loop.Need and Set.Get for one.
func (s *Singles[T]) Get(ctx context.Context, l *Loop, name types.NamespacedName) (object T, err error) {
	if s.sets[name] == nil {
		kept := map[types.NamespacedName]*Set[T]{name: s.Open(name)}
		for other, set := range s.sets {
			if l.watches[set] != nil {
				kept[other] = set
			}
		}
		s.sets = kept
	}
	if err := l.Need(ctx, s.sets[name]); err != nil {
		return object, err
	}
	return s.sets[name].Get(name.Namespace, name.Name), nil
}
