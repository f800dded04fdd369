package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Graph collects the components of a role. Adding one starts nothing.
type Graph struct{ components []Component }

// Dependency is a component that others can start after.
type Dependency interface{ Name() string }

// Ref is a component together with the value that it provides once it is ready.
type Ref[T any] struct {
	name  string
	value func() T
}

// Name returns the name of the component.
func (r Ref[T]) Name() string { return r.name }

// Get returns the value to a component that has r among its dependencies. It panics for any other component, whose
// success would depend on timing.
func (r Ref[T]) Get(h *Handle) T {
	if !slices.Contains(h.component.After, r.name) {
		panic(fmt.Sprintf("the component %s uses %s, but doesn't start after it", h.component.Name, r.name))
	}
	return r.value()
}

// Await returns the value once the component is ready. It is for a component that must start without r.
func (r Ref[T]) Await(ctx context.Context, h *Handle) (T, error) {
	select {
	case <-h.supervisor.byName[r.name].firstReady:
		return r.value(), nil
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}

// Map returns the same component with another view of its value.
func Map[T, U any](r Ref[T], view func(T) U) Ref[U] {
	return Ref[U]{r.name, func() U { return view(r.value()) }}
}

// Provide adds a component that sets a value before it reports ready, and leaves it alone afterwards.
func Provide[T any](g *Graph, name string, run func(context.Context, *Handle, *T) error, after ...Dependency) Ref[T] {
	var value T
	component := Component{Name: name, Run: func(ctx context.Context, h *Handle) error { return run(ctx, h, &value) }}
	for _, dependency := range after {
		if !slices.Contains(component.After, dependency.Name()) {
			component.After = append(component.After, dependency.Name())
		}
	}
	g.components = append(g.components, component)
	return Ref[T]{name, func() T { return value }}
}

// Add adds a component that provides no value.
func (g *Graph) Add(name string, run RunFunc, after ...Dependency) Dependency {
	return Provide(g, name, func(ctx context.Context, h *Handle, _ *struct{}) error { return run(ctx, h) }, after...)
}

// Barrier adds a component that does nothing, and is ready when all of after are ready.
func (g *Graph) Barrier(name string, after ...Dependency) Dependency {
	return g.Add(name, func(ctx context.Context, h *Handle) error { return h.Idle(ctx, "") }, after...)
}

// SetHindered sets Component.Hindered for the given components.
func (g *Graph) SetHindered(last func() time.Time, components ...Dependency) {
	for i, c := range g.components {
		if slices.ContainsFunc(components, func(d Dependency) bool { return d.Name() == c.Name }) {
			g.components[i].Hindered = last
		}
	}
}

// Components returns the components in the order in which they were added. The order only affects the status.
func (g *Graph) Components() []Component { return g.components }

// Nearest returns each component's dependencies, without those that another of them already starts after.
func Nearest(components []Component) map[string][]string {
	nearest, ancestors := map[string][]string{}, map[string][]string{}
	for _, c := range components {
		var implied []string
		for _, name := range c.After {
			implied = append(implied, ancestors[name]...)
		}
		nearest[c.Name] = slices.DeleteFunc(slices.Clone(c.After), func(name string) bool { return slices.Contains(implied, name) })
		ancestors[c.Name] = slices.Compact(slices.Sorted(slices.Values(append(implied, c.After...))))
	}
	return nearest
}
