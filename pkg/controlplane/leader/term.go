package leader

import (
	"context"
	"errors"

	"appliance/pkg/process/lifecycle"
)

// Lead returns a component that calls run once for each term of this server, never concurrently. Between terms the
// component stands by, which counts as ready.
func (e *Election) Lead(run lifecycle.RunFunc) lifecycle.RunFunc {
	return func(ctx context.Context, h *lifecycle.Handle) error {
		for ctx.Err() == nil {
			term, next := e.term.Get()
			if term == nil || term.Err() != nil {
				h.ReadyWith("standing by")
				select {
				case <-next:
				case <-ctx.Done():
				}
				continue
			}
			err := runTerm(ctx, term, h, run)
			if term.Err() == nil || ctx.Err() != nil {
				return err
			}
			if err != nil && !errors.Is(err, context.Canceled) {
				h.Log.WithError(err).Warn("error while stepping down")
			}
		}
		return nil
	}
}

func runTerm(ctx, term context.Context, h *lifecycle.Handle, run lifecycle.RunFunc) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)()
	return run(ctx, h)
}
