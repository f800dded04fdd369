package lifecycle

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestValuesReachTheComponentsThatDependOnThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Graph
		port := Provide(&g, "port", func(ctx context.Context, h *Handle, port *int) error {
			time.Sleep(time.Second)
			*port = 6443
			return h.Idle(ctx, "")
		})
		address := Map(port, func(port int) string { return fmt.Sprint(":", port) })
		api := g.Add("api", func(ctx context.Context, h *Handle) error { return h.Idle(ctx, address.Get(h)) }, address)
		g.Add("early", func(ctx context.Context, h *Handle) error {
			h.Ready()
			late, _ := address.Await(ctx, h)
			return h.Idle(ctx, late)
		})
		g.Add("careless", func(ctx context.Context, h *Handle) (err error) {
			defer func() { err = h.Idle(ctx, fmt.Sprint(recover())) }()
			return h.Idle(ctx, address.Get(h))
		}, api)
		g.Barrier("all", port, api)

		r := start(t, g.Components()...)
		synctest.Wait()
		r.wantStatus(t, Status{"port", Starting, ""}, Status{"api", Pending, "waiting for port"}, Status{"early", Ready, ""},
			Status{"careless", Pending, "waiting for api"}, Status{"all", Pending, "waiting for api"})
		time.Sleep(time.Second)
		synctest.Wait()
		r.wantStatus(t, Status{"port", Ready, ""}, Status{"api", Ready, ":6443"}, Status{"early", Ready, ":6443"},
			Status{"careless", Ready, "the component careless uses port, but doesn't start after it"}, Status{"all", Ready, ""})
	})
}

func TestNearestLeavesOutWhatIsImplied(t *testing.T) {
	nearest := Nearest([]Component{barrier("a"), barrier("b", "a"), barrier("c", "b"), barrier("d"), barrier("e", "a", "c", "d")})
	if got := strings.Join(nearest["e"], " "); got != "c d" {
		t.Errorf("e starts after %s", got)
	}
}
