package dist

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
)

type program struct {
	name    string
	content []byte
}

// programs gives a released binary and its payload's programs, without running it.
func programs(t *testing.T, a target) []program {
	content, err := os.ReadFile(a.file(""))
	must(t, err)
	all := []program{{"appliance", content}}
	for _, file := range embedded(t, content) {
		name, _, _ := strings.Cut(file.name, ".")
		if strings.HasSuffix(file.name, ".tar") {
			all = append(all, program{name, programOfImage(t, a, name, file.content)})
			continue
		}
		unpacked, err := zstd.DecodeTo(nil, file.content)
		must(t, err)
		all = append(all, program{name, unpacked})
	}
	return all
}

var payloadName = regexp.MustCompile(`files/([\w-]+\.[0-9a-f]{64}\.(?:zst|tar))`)

// embedded reads the payload's embed.FS. Each of its entries starts with the
// address and length of a name, and then those of the content.
func embedded(t *testing.T, content []byte) (files []program) {
	file, err := elf.NewFile(bytes.NewReader(content))
	must(t, err)
	constants := file.Section(".rodata")
	base, order := constants.Addr-constants.Offset, binary.LittleEndian
	for _, at := range payloadName.FindAllSubmatchIndex(content, -1) {
		name := string(content[at[2]:at[3]])
		_, entry, found := bytes.Cut(content, order.AppendUint64(order.AppendUint64(nil, base+uint64(at[0])), uint64(at[1]-at[0])))
		if !found {
			t.Fatalf("%s has no entry; has embed.FS changed?", name)
		}
		files = append(files, program{name, content[order.Uint64(entry)-base:][:order.Uint64(entry[8:])]})
	}
	return files
}

func programOfImage(t *testing.T, a target, name string, archive []byte) []byte {
	image, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, nil)
	must(t, err)
	config, err := image.ConfigFile()
	must(t, err)
	if config.Architecture != a.name {
		t.Errorf("the image %s says that it is for %s", name, config.Architecture)
	}
	layers := mutate.Extract(image)
	defer layers.Close() //nolint:errcheck // it was only read
	for files := tar.NewReader(layers); ; {
		header, err := files.Next()
		must(t, err)
		if header.Name == "bin/"+name {
			content, err := io.ReadAll(files)
			must(t, err)
			return content
		}
	}
}
