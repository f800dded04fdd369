// Package untranslated spares every command but kubectl the loading of kubectl's translations,
// which one of its packages does while the program starts: a sixth of the time before main.
//
// Go initialises packages in the order of their paths, each once its imports are. So
// this one comes before kubectl's as long as it imports only what i18n does too.
package untranslated

import (
	"os"
	"strings"

	"k8s.io/kubectl/pkg/util/i18n"
)

func init() {
	// It is a link's name, the command, or the command after cobra's word for a completion.
	for _, arg := range os.Args[:min(3, len(os.Args))] {
		if strings.HasSuffix(arg, "kubectl") {
			return
		}
	}
	_ = i18n.SetLoadTranslationsFunc(func() error { return nil }) // it fails only if they are loaded already
}
