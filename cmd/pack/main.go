// Command pack is the build's packer.
//
//	pack payload FROM TO    packs the programs in FROM for pkg/node/payload
//	pack busybox FROM TO    makes the image busybox:lab of a static busybox
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	"appliance/pkg/datadir"
	"appliance/pkg/node/images/assemble"
)

func main() {
	err := errors.New("usage: pack payload|busybox FROM TO")
	switch args := os.Args[1:]; {
	case len(args) != 3:
	case args[0] == "payload":
		err = packPayload(args[1], args[2])
	case args[0] == "busybox":
		err = packBusybox(args[1], args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

// packPayload names each file NAME.DIGEST.KIND after what goes into it, so a
// file that is already there is right, and all others are stale.
func packPayload(from, to string) error {
	programs, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	wanted := []string{"README"}
	for _, program := range programs {
		content, err := os.ReadFile(filepath.Join(from, program.Name()))
		if err != nil {
			return err
		}
		name, pack := packer(program.Name(), content)
		wanted = append(wanted, name)
		if exists, _ := datadir.Exists(filepath.Join(to, name)); exists {
			continue
		}
		packed, err := pack()
		if err != nil {
			return err
		}
		if err := datadir.WriteFile(filepath.Join(to, name), packed, 0o644); err != nil {
			return err
		}
	}
	present, err := os.ReadDir(to)
	for _, file := range present {
		if !slices.Contains(wanted, file.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(to, file.Name())))
		}
	}
	return err
}

func packer(program string, content []byte) (name string, pack func() ([]byte, error)) {
	if program != "pause" && program != "coredns" {
		return fmt.Sprintf("%s.%x.zst", program, sha256.Sum256(content)), func() ([]byte, error) {
			encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
			if err != nil {
				return nil, err
			}
			return encoder.EncodeAll(content, nil), nil
		}
	}
	image := assemble.Image{
		Tag: "appliance.local/" + program + ":builtin", Program: program, Content: content,
		Config: v1.Config{Entrypoint: []string{"/bin/" + program}, User: "65535:65535"},
	}
	digest := sha256.Sum256(fmt.Appendf(slices.Clip(content), "%s %v", image.Tag, image.Config))
	return fmt.Sprintf("%s.%x.tar", program, digest), func() ([]byte, error) { return archive(image) }
}

func packBusybox(from, to string) error {
	image, err := assemble.Busybox("busybox:lab", from)
	if err != nil {
		return err
	}
	packed, err := archive(image)
	if err != nil {
		return err
	}
	return datadir.WriteFile(to, packed, 0o644)
}

func archive(image assemble.Image) ([]byte, error) {
	var out bytes.Buffer
	err := image.Write(&out)
	return out.Bytes(), err
}
