package cluster

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// intact tells whether applying want would change nothing. It spares the request,
// since even a write that changes nothing goes through admission, where a webhook
// that is down would refuse it.
//
// Values can't tell: the API rewrites "0.5" as "500m", drops a false, and lets others
// add to a list. But whoever changes or removes a field takes it out of the set that
// the API records as ours. So it is enough that want is what we applied last, and that
// all of its fields are still in that set.
func intact(live, want *unstructured.Unstructured) bool {
	for _, name := range []string{hashAnnotation, markAnnotation} {
		if live.GetAnnotations()[name] != want.GetAnnotations()[name] {
			return false
		}
	}
	if want.GroupVersionKind().GroupKind() == secretKind && !hasData(live, want) {
		return false
	}
	fields, ours := ourFields(live), &fieldpath.Set{}
	if fields == nil || ours.FromJSON(bytes.NewReader(fields.GetRawBytes())) != nil {
		return false
	}
	// Nobody owns what names the object.
	owned := maps.Clone(want.Object)
	meta, _ := owned["metadata"].(map[string]any)
	meta = maps.Clone(meta)
	delete(meta, "name")
	delete(meta, "namespace")
	delete(owned, "apiVersion")
	delete(owned, "kind")
	owned["metadata"] = meta
	return ownsAll(ours, live.Object, owned)
}

// hasData is for a Secret, where another's apply of stringData changes data without taking it.
func hasData(live, want *unstructured.Unstructured) bool {
	liveData, _, _ := unstructured.NestedStringMap(live.Object, "data")
	wantData, _, _ := unstructured.NestedStringMap(want.Object, "data")
	for key, encoded := range wantData {
		if liveData[key] != strings.Join(strings.Fields(encoded), "") {
			return false
		}
	}
	return true
}

// ownsAll compares two pieces of decoded JSON with the set of fields below them.
func ownsAll(ours *fieldpath.Set, live, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, field := range want {
			if !owns(ours, fieldpath.PathElement{FieldName: &name}, fields[name], field) {
				return false
			}
		}
	case []any:
		elements := slices.AppendSeq(slices.Collect(ours.Members.All()), ours.Children.All())
		slices.SortFunc(elements, fieldpath.PathElement.Compare)
		elements = slices.CompactFunc(elements, fieldpath.PathElement.Equals)
		items, _ := live.([]any)
		for _, item := range want {
			if !slices.ContainsFunc(elements, func(e fieldpath.PathElement) bool { return ownsItem(ours, e, items, item) }) {
				return false
			}
		}
		// Two items may match one element, if a default is all that tells them apart.
		return len(elements) == len(want)
	}
	return true
}

func ownsItem(ours *fieldpath.Set, element fieldpath.PathElement, live []any, want any) bool {
	if !names(element, want) {
		return false
	}
	return slices.ContainsFunc(live, func(item any) bool { return names(element, item) && owns(ours, element, item, want) })
}

func owns(ours *fieldpath.Set, element fieldpath.PathElement, live, want any) bool {
	if below, ok := ours.Children.Get(element); ok {
		return ownsAll(below, live, want)
	}
	member := ours.Members.Has(element)
	// A member with nothing below it is owned as a whole, or has lost all its parts.
	switch want := want.(type) {
	case map[string]any:
		return member && covers(live, want)
	case []any:
		items, _ := live.([]any)
		return (member || len(want) == 0) && len(items) == len(want)
	}
	return member
}

// names tells whether element stands for a list's item, which may leave a key to its default.
func names(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, ok := item.(map[string]any)
	return ok && element.Key != nil && !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		field, set := fields[key.Name]
		return set && !value.Equals(key.Value, value.NewValueInterface(field))
	})
}

// covers tells whether live has every field of want, with the same value.
func covers(live, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := live.(map[string]any)
		if live == nil && len(want) == 0 {
			return true
		}
		for key, field := range want {
			ok = ok && covers(fields[key], field)
		}
		return ok
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, want, covers)
	}
	return live == want
}
