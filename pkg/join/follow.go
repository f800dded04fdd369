package join

import (
	"context"
	"errors"
	"fmt"
	"time"

	"appliance/pkg/config"
	"appliance/pkg/join/token"
	"appliance/pkg/lifecycle"
	"appliance/pkg/restart"
)

// followPause gathers the connections that a node's components make together.
const followPause = 2 * time.Second

// Follow is the component that restarts an agent whose server has other settings than
// current. Those change only when a server starts, which ends every connection to it.
// So it asks whenever connected tells of a new one, and costs nothing between.
func (a Agent) Follow(ctx context.Context, h *lifecycle.Handle, current config.Network, connected <-chan struct{}) error {
	// A Node that was deleted must not come back by this.
	a.Token, a.HasJoined = token.Token{}, true
	var (
		granted reply
		refusal Refusal
	)
	ask := func(ctx context.Context) (err error) {
		refusal = ""
		if _, granted, err = a.call(ctx); errors.As(err, &refusal) {
			return nil
		}
		return err
	}
	for {
		h.ReadyWith(refusal.Error())
		select {
		case <-ctx.Done():
			return nil
		case <-connected:
		}
		if ask(ctx) != nil {
			if err := h.WaitForOthers(ctx, "the server's settings", ask); err != nil {
				return err
			}
		}
		if now := granted.Network; refusal == "" && now != current {
			return restart.Request(fmt.Sprintf("the cluster now has DNS at %s and the domain %s", now.DNS, now.Domain))
		}
		h.ReadyWith(refusal.Error())
		select {
		case <-ctx.Done():
		case <-time.After(followPause):
		}
	}
}
