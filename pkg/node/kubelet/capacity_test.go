package kubelet

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestHugePagesHaveKubernetesNames(t *testing.T) {
	dir := t.TempDir()
	for size, count := range map[string]string{"hugepages-2048kB": "8\n", "hugepages-1048576kB": "0\n", "other": "1\n"} {
		if err := errors.Join(os.Mkdir(filepath.Join(dir, size), 0o700), os.WriteFile(filepath.Join(dir, size, "nr_hugepages"), []byte(count), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	all := hugePages(dir)
	if got := all["hugepages-2Mi"]; len(all) != 1 || got.String() != "16Mi" {
		t.Errorf("got %v", all)
	}
}
