package conn

import (
	"errors"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestSentinelsThatAreAddedLaterCount(t *testing.T) {
	group := testkit.StartSentinels(t, time.Minute)
	servers, err := Open(Config{URLs: []string{group.URL()}})
	testkit.Must(t, err)
	ctx, primary := t.Context(), group.Nodes[0].Addr
	newRoute := func() *Route {
		route := servers[0].Route("k")
		t.Cleanup(route.Close)
		testkit.Must(t, route.VerifyPrimary(ctx, primary, 0))
		return route
	}
	healthy, withMajority, withMinority := newRoute(), newRoute(), newRoute()
	group.Add(2)

	if healthy.IsUndisputed(ctx, primary, 1) {
		t.Error("one witness was enough, though it knows of new ones")
	}
	testkit.Must(t, healthy.VerifyPrimary(ctx, primary, 0))
	if !healthy.IsUndisputed(ctx, primary, 1) {
		t.Error("one witness is not enough, though all are known")
	}

	group.Sentinels[0].Kill()
	group.Sentinels[1].Kill()
	if err := withMajority.VerifyPrimary(ctx, primary, 0); err != nil {
		t.Errorf("with three of five, but one of the first three: %v", err)
	}

	group.Sentinels[0].Start()
	group.Sentinels[3].Kill()
	group.Sentinels[4].Kill()
	if err := withMinority.VerifyPrimary(ctx, primary, 0); !errors.Is(err, ErrUnverified) {
		t.Errorf("with two of five, but two of the first three: %v", err)
	}
}
