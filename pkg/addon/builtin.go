// Package addon brings the cluster in line with manifests.
package addon

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"appliance/manifests"
)

// Values is what the built-in templates are filled with.
type Values struct {
	DNS    netip.Addr
	Domain string
}

// object is one document of a manifest.
type object struct {
	file string
	*unstructured.Unstructured
}

func (o object) String() string { return fmt.Sprintf("%s %s in %s", o.GetKind(), o.GetName(), o.file) }

// builtin renders the embedded files that match pattern, in order of name.
func builtin(pattern string, values Values) ([]object, error) {
	files, err := fs.Glob(manifests.Files, pattern)
	if err != nil {
		return nil, err
	}
	var objects []object
	for _, file := range files {
		more, err := render(file, values)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func render(file string, values Values) ([]object, error) {
	parsed, err := template.ParseFS(manifests.Files, file)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := parsed.Execute(&text, values); err != nil {
		return nil, err
	}
	var objects []object
	for decoder := yaml.NewYAMLToJSONDecoder(&text); ; {
		o := object{file, &unstructured.Unstructured{}}
		if err := decoder.Decode(o.Unstructured); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
}
