package lock

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// Instant is a moment on this machine's clock, which runs through suspend.
type Instant = clock.Instant

const (
	retryDelay = 25 * time.Millisecond

	// A holder reconnects well within the pause of a server that has just started.
	holderReconnect = 50 * time.Millisecond
	waiterReconnect = 250 * time.Millisecond
	pingInterval    = 500 * time.Millisecond

	// A reply is first given a second, then longer, so that neither a dead link
	// nor a slow one costs the lease.
	firstPatience = time.Second
	askPatience   = 2 * time.Second

	// With the patience above, these report an outage within five seconds.
	outageGrace   = 1500 * time.Millisecond
	settlingGrace = 3 * time.Second
	leaveLimit    = time.Second
	releaseLimit  = 3 * time.Second

	// How long to wait for the rest of a quorum after a majority has answered.
	voteLinger = 50 * time.Millisecond
	fullLinger = time.Second

	grantAckWait = 500 * time.Millisecond
	evictionPoll = 50 * time.Millisecond
)

// grace is how long even a caller that does not wait goes on looking.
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
// the server's clock running faster than ours.
func leaseEnd(sent Instant, ttl time.Duration) Instant {
	return sent.Add(ttl - ttl/100 - 5*time.Millisecond)
}

// renewInterval leaves room for an outage of TTL/3 before the job must be told
// to stop. A holder must also notice a new or empty server within that server's
// pause, even if its subscription stays on the old one, or it has none.
func renewInterval(ttl time.Duration, primaryMoves, isDeaf bool) time.Duration {
	switch {
	case isDeaf:
		return min(ttl/6, pingInterval/2)
	case primaryMoves:
		return min(ttl/6, pingInterval)
	}
	return ttl / 6
}

func renewPatience(ttl time.Duration) time.Duration { return ttl / 3 }

func renewAckWait(ttl time.Duration) time.Duration { return min(ttl/12, 250*time.Millisecond) }

// refreshInterval is how often a waiter refreshes its place. A grant counted
// from an older refresh is confirmed before it is used.
func refreshInterval(ttl time.Duration) time.Duration { return ttl / 3 }

// headStart is how far a SUBSCRIBE goes ahead of the request that needs it: enough
// to arrive first, and much less than the round trip of waiting for its answer.
func headStart(connecting time.Duration) time.Duration { return connecting / 16 }

// outageDelay grows with the outage, so that a crowd of waiters stays gentle.
func outageDelay(lasted time.Duration) time.Duration {
	return min(retryDelay+lasted/4, 500*time.Millisecond)
}

// splitDelay is random, so that the rivals in a split vote drift apart.
func splitDelay(splits int) time.Duration {
	return rand.N(4 * time.Millisecond << min(splits, 6))
}

func splitLinger(splits int) time.Duration { return voteLinger << min(splits/2, 4) }

// Outlook tells a holder when its work must stop, unless a renewal comes first.
type Outlook struct {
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
