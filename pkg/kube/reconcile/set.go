package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to one of the API's types.
type Object interface {
	runtime.Object
	metav1.Object
}

// Watched is a Set of any type.
type Watched interface {
	start(ctx context.Context, l *Loop)
	syncError() error
	forget()
}

// Set holds the objects that match a query, as last seen. They belong to the cache, so copy one before changing it.
type Set[T Object] struct {
	source *cache.ListWatch
	kind   T
	trim   func(T)

	cached *Cache[T]
	// syncErr says why the cache is not synced yet. It holds nil once the cache is.
	syncErr *atomic.Pointer[error]
}

// Query selects the objects of a Set.
type Query struct {
	Resource string
	// Namespace and Name each narrow the query, if set.
	Namespace, Name string
}

// Of returns the set that q selects. kind is an empty object of its type. Nothing is read until a Loop needs the set.
func Of[T Object](kind T, client cache.Getter, q Query) *Set[T] {
	selector := fields.Everything()
	if q.Name != "" {
		selector = fields.OneTermEqualSelector(metav1.ObjectNameField, q.Name)
	}
	return From(kind, cache.NewListWatchFromClient(client, q.Resource, q.Namespace, selector))
}

// From is like Of, but reads from any source.
func From[T Object](kind T, source *cache.ListWatch) *Set[T] {
	return &Set[T]{source: source, kind: kind}
}

// Trimmed sets a function that removes the fields that need not be kept from each object.
func (s *Set[T]) Trimmed(trim func(T)) *Set[T] {
	s.trim = trim
	return s
}

func (s *Set[T]) start(ctx context.Context, l *Loop) {
	syncErr := new(atomic.Pointer[error])
	syncErr.Store(&ErrNotSynced)
	s.syncErr, s.cached = syncErr, &Cache[T]{
		Kind: s.kind, Source: s.source, Trim: s.trim,
		Changed: func(_, _ T) { l.Wake() },
		Synced: func() {
			syncErr.Store(nil)
			l.Wake()
		},
		Failed: func(err error) {
			if syncErr.Load() != nil {
				syncErr.Store(new(fmt.Errorf("reading from the API: %w", err)))
				l.Wake()
			}
		},
	}
	// The reflector can be slow to return, so the loop does not wait for it.
	go s.cached.Run(ctx)
}

func (s *Set[T]) syncError() error {
	if err := s.syncErr.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Set[T]) forget() { s.cached, s.syncErr = nil, nil }

// All returns the objects, oldest first.
func (s *Set[T]) All() []T {
	all := s.cached.all()
	slices.SortFunc(all, func(a, b T) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
			cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return all
}

// Get returns the named object, or nil if it does not exist.
func (s *Set[T]) Get(namespace, name string) T {
	return s.cached.get(cache.NewObjectName(namespace, name))
}

// Secrets watches Secrets one by one, as a cluster has too many, and the client may not be allowed to watch them all.
type Secrets struct {
	// Client must be for the core API group.
	Client cache.Getter
	// Trim, if set, removes the fields that need not be kept.
	Trim func(*corev1.Secret)
	sets map[Query]*Set[*corev1.Secret]
}

// Get watches the named Secret as Loop.Need does, and returns it. The Secret is nil if it does not exist.
func (s *Secrets) Get(ctx context.Context, l *Loop, namespace, name string) (*corev1.Secret, error) {
	q := Query{"secrets", namespace, name}
	if s.sets[q] == nil {
		kept := map[Query]*Set[*corev1.Secret]{q: Of(&corev1.Secret{}, s.Client, q).Trimmed(s.Trim)}
		for other, set := range s.sets {
			if l.watches[set] != nil {
				kept[other] = set
			}
		}
		s.sets = kept
	}
	if err := l.Need(ctx, s.sets[q]); err != nil {
		return nil, err
	}
	return s.sets[q].Get(namespace, name), nil
}
