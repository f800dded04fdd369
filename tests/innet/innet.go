// Package innet opens sockets in another network namespace.
package innet

import (
	"errors"
	"runtime"

	"github.com/vishvananda/netns"
)

// Do calls open on a thread in the namespace at path. The sockets that it opens stay there.
func Do(path string, open func() error) error {
	runtime.LockOSThread()
	own, err := netns.Get()
	if err != nil {
		return err
	}
	theirs, err := netns.GetFromPath(path)
	if err == nil {
		err = errors.Join(netns.Set(theirs), theirs.Close())
	}
	if err == nil {
		err = open()
	}
	// The thread goes home rather than ending, which would kill the processes
	// that were started from it.
	if lost := errors.Join(netns.Set(own), own.Close()); lost != nil {
		return lost
	}
	runtime.UnlockOSThread()
	return err
}
