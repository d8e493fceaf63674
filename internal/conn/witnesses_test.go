package conn

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// verifiedRoute returns one that knows the Sentinels as they are now.
func verifiedRoute(t *testing.T, group *testkit.Sentinels) *Route {
	servers, err := Open(Config{URLs: []string{group.URL()}})
	testkit.Must(t, err)
	route := servers[0].Route("k")
	t.Cleanup(route.Close)
	testkit.Must(t, route.VerifyPrimary(t.Context(), group.Nodes[0].Addr, 0))
	return route
}

func TestSentinelsThatAreAddedLaterCount(t *testing.T) {
	group := testkit.StartSentinels(t, time.Minute)
	ctx, primary := t.Context(), group.Nodes[0].Addr
	healthy, withMajority, withMinority := verifiedRoute(t, group), verifiedRoute(t, group), verifiedRoute(t, group)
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

func TestSentinelsThatAreRemovedCountNoLonger(t *testing.T) {
	group := testkit.StartSentinels(t, time.Minute)
	group.Add(3)
	ctx, primary, route := t.Context(), group.Nodes[0].Addr, verifiedRoute(t, group)
	keepOnly(t, group, 3)

	if err := route.VerifyPrimary(ctx, primary, 0); !errors.Is(err, ErrUnverified) {
		t.Errorf("with three of six, who may only be cut off: %v", err)
	}
	for range group.Sentinels { // each has its turn
		route.IsUndisputed(ctx, primary, 1)
	}
	if err := route.VerifyPrimary(ctx, primary, 0); err != nil {
		t.Errorf("with the three that are left: %v", err)
	}
}

func TestNothingStandsInForSentinelsThatNameAnotherPrimary(t *testing.T) {
	group, other := testkit.StartSentinels(t, time.Minute), testkit.StartServer(t)
	route, last := verifiedRoute(t, group), group.Sentinels[0]
	group.Sentinels[1].Kill()
	group.Sentinels[2].Kill()
	verifyWhileItNames := func(server *testkit.Server) error {
		last.Do("sentinel", "remove", testkit.MasterName)
		last.Do("sentinel", "monitor", testkit.MasterName, "127.0.0.1", strconv.Itoa(server.Port), "2")
		return route.VerifyPrimary(t.Context(), group.Nodes[0].Addr, 0)
	}

	if err := verifyWhileItNames(group.Nodes[1]); !errors.Is(err, ErrUnverified) {
		t.Errorf("while it names a replica: %v", err)
	}
	if err := verifyWhileItNames(other); !errors.Is(err, ErrFailover) {
		t.Errorf("while it names a primary: %v", err)
	}
	if primary, err := route.Primary(t.Context()); primary != other.Addr {
		t.Errorf("the route leads to %q (%v)", primary, err)
	}
}

func TestMinorityOfSentinelsThatTakesItselfForAllDoesNotCount(t *testing.T) {
	group := testkit.StartSentinels(t, time.Minute)
	group.Add(2)
	ctx, primary, route := t.Context(), group.Nodes[0].Addr, verifiedRoute(t, group)
	keepOnly(t, group, 2)

	for range group.Sentinels {
		route.IsUndisputed(ctx, primary, 1)
	}
	route.Invalidate()
	if err := route.VerifyPrimary(ctx, primary, 0); !errors.Is(err, ErrUnverified) {
		t.Errorf("with two of five: %v", err)
	}
}

// keepOnly kills all but so many Sentinels, and has those forget the rest.
func keepOnly(t *testing.T, group *testkit.Sentinels, count int) {
	for _, sentinel := range group.Sentinels[count:] {
		sentinel.Kill()
	}
	for _, sentinel := range group.Sentinels[:count] {
		sentinel.Do("sentinel", "reset", testkit.MasterName)
	}
	for _, sentinel := range group.Sentinels[:count] {
		testkit.Eventually(t, "the living to meet", func() bool {
			return strings.HasSuffix(sentinel.Info("master0"), "sentinels="+strconv.Itoa(count))
		})
	}
}
