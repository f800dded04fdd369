package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// overlay is the file that go build's -overlay takes. An empty path hides a file.
type overlay struct{ Replace map[string]string }

// printOverlay lets a build embed another architecture's payload without
// writing to the checkout, where an interruption would leave it.
func printOverlay(out io.Writer, from, to string) error {
	hidden, hiddenErr := os.ReadDir(to)
	shown, shownErr := os.ReadDir(from)
	if err := errors.Join(hiddenErr, shownErr); err != nil {
		return err
	}
	o := overlay{Replace: map[string]string{}}
	for _, file := range hidden {
		if file.Name() != placeholder {
			o.Replace[filepath.Join(to, file.Name())] = ""
		}
	}
	for _, file := range shown {
		o.Replace[filepath.Join(to, file.Name())] = filepath.Join(from, file.Name())
	}
	return json.NewEncoder(out).Encode(o)
}
