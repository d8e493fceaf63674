package lock

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// Instant is a moment on this machine's clock, which runs through suspend.
type Instant = clock.Instant

// docs/protocol.md relates these to the durations of lua/timing.lua, and a test
// asserts the relations.
const (
	// Three times a failover at the topology's default settings.
	sentinelTTL = 100 * time.Second
	clusterTTL  = 80 * time.Second

	// How a holder keeps in touch.
	pingInterval    = clock.LongestStep
	pollInterval    = 400 * time.Millisecond
	primaryInterval = 5 * time.Second // between checks that the primary is the same
	stampLife       = time.Hour       // between full renewals, which keep the companion keys from expiring

	retryDelay    = 25 * time.Millisecond
	settlingPoll  = 250 * time.Millisecond
	holderBackOff = 250 * time.Millisecond
	waiterBackOff = time.Second

	// With outageGrace, these report an outage within five seconds.
	attemptLimit  = 2 * time.Second
	outageGrace   = 1500 * time.Millisecond
	leaveLimit    = time.Second
	releaseLimit  = 3 * time.Second
	settlingGrace = 10 * time.Second

	// How long to wait for the rest of a quorum after a majority has answered.
	voteLinger   = 50 * time.Millisecond
	repairLinger = 500 * time.Millisecond
	fullLinger   = time.Second

	// How long to wait for witnesses: when the replicas have answered for them,
	// for a majority, and then for one that knows of a failover.
	witnessGlance  = 100 * time.Millisecond
	witnessTimeout = 2 * time.Second
	witnessLinger  = 500 * time.Millisecond

	// dialTrips is what a new connection adds to a request: TCP, TLS 1.2 and AUTH.
	dialTrips = 4

	// freshLink is the age up to which a connection shows where a name leads now.
	freshLink = time.Second

	// restAfterDial is for how many times the length of a slow dial its connection is kept.
	restAfterDial = 10

	// promptReply is a round trip that tells the server's time well enough.
	promptReply = 20 * time.Millisecond

	grantAckWait = 500 * time.Millisecond
	revokePoll   = 50 * time.Millisecond
)

// grace is how long even a caller that does not wait goes on asking.
func (o obstacle) grace() time.Duration {
	switch o {
	case outage:
		return outageGrace
	case unsettled:
		return settlingGrace
	default:
		return 0
	}
}

// leaseEnd counts from before the confirming request was sent, and allows for
// the server's clock running faster than ours (I2).
func leaseEnd(confirmed Instant, ttl time.Duration) Instant {
	return confirmed.Add(ttl - ttl/100 - 5*time.Millisecond)
}

// renewInterval leaves room for an outage of TTL/3 before the job must be told
// to stop. A holder must also notice a promoted replica within that one's pause.
func renewInterval(ttl time.Duration, canFailOver bool) time.Duration {
	if canFailOver {
		return min(ttl/6, primaryInterval)
	}
	return ttl / 6
}

func renewLimit(ttl time.Duration) time.Duration { return ttl / 3 }

func renewAckWait(ttl time.Duration) time.Duration { return min(ttl/12, 250*time.Millisecond) }

// refreshInterval is how often a waiter refreshes its place. A grant counted
// from an older refresh is confirmed before it is used.
func refreshInterval(ttl time.Duration) time.Duration { return ttl / 3 }

// headStart is how far a SUBSCRIBE goes ahead of the request that needs it: enough
// to arrive first, and much less than the round trip of waiting for its answer.
func headStart(connecting time.Duration) time.Duration { return connecting / 64 }

// backOff grows with the outage, and is random, so that a crowd stays gentle.
func backOff(lasted, longest time.Duration) time.Duration {
	delay := min(retryDelay+lasted/4, longest)
	return delay - rand.N(delay/2)
}

// splitDelay is random, so that the rivals in a split vote drift apart.
func splitDelay(splits int) time.Duration {
	return rand.N(4 * time.Millisecond << min(splits, 6))
}

func splitLinger(splits int) time.Duration { return voteLinger << min(splits/2, 4) }

// Outlook tells a holder when its work must stop, unless a renewal comes first.
type Outlook struct {
	Key string
	// Confirmed is when the last request that confirmed the lease was sent.
	Confirmed Instant
	// Term is when to ask the work to stop, and Kill when to make it.
	// From End on, someone else may hold the lock.
	Term, Kill, End Instant
	// Lost is why the lease was lost, if it was.
	Lost error
	// Trouble is why the last renewal failed, if it did.
	Trouble error
}

func outlookAt(confirmed Instant, ttl, grace time.Duration) Outlook {
	end := leaseEnd(confirmed, ttl)
	kill := end.Add(-min(ttl/20, 250*time.Millisecond))
	return Outlook{Confirmed: confirmed, Term: min(end.Add(-min(grace, ttl/3)), kill), Kill: kill, End: end}
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// sleep returns false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
