package upstream

import (
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"path"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"appliance/tests/testhost"
)

var official = flag.Bool("official", false, "fill the lab's registry with the official images, which this machine must reach")

// recipe makes a stand-in for an image, of layers from scripts/upstream.sh.
type recipe struct {
	layers, entrypoint, command, user string
}

// recipes go by the last word of a repository's name.
var recipes = map[string]recipe{
	"agnhost":           {layers: "agnhost", entrypoint: "/agnhost", command: "pause"},
	"kitten":            {layers: "agnhost kitten", entrypoint: "/agnhost", command: "test-webserver"},
	"nautilus":          {layers: "agnhost nautilus", entrypoint: "/agnhost", command: "test-webserver"},
	"glibc-dns-testing": {layers: "agnhost", command: "bash"},
	"busybox":           {layers: "busybox", command: "sh"},
	"nonroot":           {layers: "busybox", command: "sh", user: "1234"},
	"nonewprivs":        {layers: "busybox nonewprivs", command: "nnp"},
	"nginx":             {layers: "nginx", command: "nginx"},
	"httpd":             {layers: "httpd", command: "apache2 -DFOREGROUND -f /etc/httpd.conf"},
	"pause":             {layers: "pause", entrypoint: "/pause", user: "65535:65535"},
	"etcd":              {layers: "etcd"},
	"sample-apiserver":  {layers: "busybox apiserver", entrypoint: "/sample-apiserver"},

	"hostnet-nginx-" + runtime.GOARCH: {layers: "nginx hostnet", command: "nginx"},
	"test-image-predefined-group":     {layers: "busybox predefined", command: "sh", user: "1000"},
	"test-image-user-uid":             {layers: "busybox", command: "sh", user: "1002"},
	"test-image-user-username":        {layers: "busybox", command: "sh", user: "www-data"},
	"test-image-user-uid-group":       {layers: "busybox", command: "sh", user: "1003:1004"},
	"test-image-user-username-group":  {layers: "busybox", command: "sh", user: "www-data:1004"},
}

func recipeOf(image name.Tag) (r recipe, known bool) {
	word := path.Base(image.RepositoryStr())
	if r, known = recipes[word]; !known && strings.HasPrefix(word, "test-image-") {
		return recipes["busybox"], true
	}
	return r, known
}

// workshop reads each layer once. They aren't compressed, which would cost each node more than it saves.
type workshop map[string]v1.Layer

func (w workshop) assemble(t *testing.T, tag name.Tag, r recipe) v1.Image {
	// Tests tell images apart by their IDs, and critest expects the tags of these to share one.
	edition := tag.RepositoryStr()
	if !strings.Contains(edition, "/test-image-tags") {
		edition += ":" + tag.TagStr()
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: strings.Fields(r.entrypoint), Cmd: strings.Fields(r.command), User: r.user, Labels: map[string]string{"edition": edition},
			Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		},
	})
	testhost.Must(t, err)
	for layer := range strings.FieldsSeq(r.layers) {
		if w[layer] == nil {
			files, err := os.ReadFile(testhost.Tool("layer-" + layer + ".tar"))
			testhost.Must(t, err)
			w[layer] = static.NewLayer(files, types.OCIUncompressedLayer)
		}
		image, err = mutate.AppendLayers(image, w[layer])
		testhost.Must(t, err)
	}
	return image
}

// serveImages runs a registry on the lab's client, with those of the images that have a recipe.
// It is the nodes' mirror of every other.
func (c cluster) serveImages(t *testing.T, images []string) {
	listener := c.client.Occupy(mirror)
	go func() { _ = http.Serve(listener, registry.New(registry.Logger(log.New(io.Discard, "", 0)))) }() // until the test closes it
	transport, made := remote.WithTransport(&http.Transport{DialContext: c.client.Dial}), workshop{}
	for _, listed := range images {
		from, err := name.NewTag(listed)
		testhost.Must(t, err)
		r, known := recipeOf(from)
		if !known {
			continue
		}
		var image v1.Image
		if *official {
			image, err = remote.Image(from, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
			testhost.Must(t, err)
		} else {
			image = made.assemble(t, from, r)
		}
		to, err := name.NewTag(mirror+"/"+from.RepositoryStr()+":"+from.TagStr(), name.Insecure)
		testhost.Must(t, err)
		testhost.Must(t, remote.Write(to, image, transport))
	}
	for _, node := range c.nodes {
		node.Write("/etc/appliance/registries.yaml", `mirrors: {"*": {endpoint: ["http://`+mirror+`"]}}`)
	}
}
