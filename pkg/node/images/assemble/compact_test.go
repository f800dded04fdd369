package assemble

import (
	"bytes"
	"io"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/platforms"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContainerdReadsACompactArchive(t *testing.T) {
	image := Image{Tag: "appliance.local/tool:builtin", Program: "tool", Content: bytes.Repeat([]byte("a program"), 1000)}
	packed, err := image.Compact()
	must(t, err)
	if again, _ := image.Compact(); !bytes.Equal(packed, again) {
		t.Error("the same image gave other bytes")
	}

	ctx := t.Context()
	store, err := local.NewStore(t.TempDir())
	must(t, err)
	index, err := archive.ImportIndex(ctx, store, bytes.NewReader(packed))
	must(t, err)
	found, err := images.Children(ctx, store, index)
	must(t, err)
	if len(found) != 1 || found[0].Annotations[images.AnnotationImageName] != image.Tag {
		t.Fatalf("it holds %+v", found)
	}
	manifest, err := images.Manifest(ctx, store, found[0], platforms.Default())
	must(t, err)
	if len(manifest.Layers) != 1 || manifest.Layers[0].MediaType != oci.MediaTypeImageLayerZstd {
		t.Fatalf("its layers are %+v", manifest.Layers)
	}

	layer, err := content.ReadBlob(ctx, store, manifest.Layers[0])
	must(t, err)
	stream, err := compression.DecompressStream(bytes.NewReader(layer))
	must(t, err)
	got, err := io.ReadAll(stream)
	must(t, err)
	must(t, stream.Close())
	if want, _ := image.files(); !bytes.Equal(got, want) || stream.GetCompression() != compression.Zstd {
		t.Error("the layer is not the image's files in zstd")
	}
	unpacked, err := images.RootFS(ctx, store, manifest.Config)
	must(t, err)
	if len(unpacked) != 1 || unpacked[0] != unpacked[0].Algorithm().FromBytes(got) {
		t.Errorf("the config names other files: %v", unpacked)
	}
}
