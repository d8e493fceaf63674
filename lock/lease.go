package lock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// Grant identifies one holding of a lock.
type Grant struct {
	// ID names this lease, for [Request.Within].
	ID string
	// Token names the grant. Leases that share a grant share its token.
	Token string
	// Fence is higher than that of any earlier grant of the lock.
	Fence int64
	// Slot is unique among the holders of a slotted lock, and otherwise nil.
	Slot *int
}

// Lease is a held lock. It is renewed until it is ended by exactly one of
// Release, Abandon and Detach. That is due even after a loss: until then, the
// lease keeps others out wherever it still can, so that the work can stop first.
type Lease struct {
	Grant
	claim        *claim
	stopRenewing context.CancelFunc
	stopped      chan struct{}
	changed      chan struct{}
	lost         chan struct{}

	mu        sync.Mutex
	confirmed Instant
	loss      error
	trouble   error
}

func newLease(c *claim, confirmed Instant) *Lease {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Lease{
		Grant: c.me.grant(),
		claim: c, confirmed: confirmed, stopRenewing: cancel,
		stopped: make(chan struct{}), changed: make(chan struct{}, 1), lost: make(chan struct{}),
	}
	for _, s := range c.panel {
		s.listener.isHolding.Store(true)
	}
	go l.keep(ctx, confirmed)
	return l
}

// Lost is closed once we can no longer prove that we hold the lock.
func (l *Lease) Lost() <-chan struct{} { return l.lost }

// Err returns why the lease was lost, or nil.
func (l *Lease) Err() error { return l.Outlook(0).Lost }

// Changed is signalled when the Outlook changes.
func (l *Lease) Changed() <-chan struct{} { return l.changed }

// RenewNow asks for a renewal ahead of its time.
func (l *Lease) RenewNow() { offer(l.claim.notices, "") }

// Outlook returns the deadlines for work that would like grace between being
// asked to stop and being made to.
func (l *Lease) Outlook(grace time.Duration) Outlook {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := outlookAt(l.confirmed, l.claim.request.TTL, grace)
	o.Lost, o.Trouble = l.loss, l.trouble
	if l.loss != nil {
		o.Term = 0
	}
	if errors.Is(l.loss, ErrTaken) {
		o.Kill = 0
	}
	return o
}

// Release hands the lock on, and records how the work ended: 0 is success.
// It removes our lease only, and tries for a few seconds at most.
func (l *Lease) Release(ctx context.Context, exitCode int) error {
	l.stop()
	return l.claim.leave(ctx, releaseLimit, &exitCode)
}

// Abandon hands the lock on as if it had never been granted: no run is
// recorded, and a period is given back.
func (l *Lease) Abandon(ctx context.Context) error {
	l.stop()
	return l.claim.leave(ctx, releaseLimit, nil)
}

// Detach turns the lease into a lock that nobody renews. It ends d from now
// (or never, for [Forever]), or when [Locker.Evict] is given its token.
func (l *Lease) Detach(ctx context.Context, d time.Duration) error {
	l.stop()
	c := l.claim
	request := c.step("renew")
	if request.Detach = max(d.Milliseconds(), 1); d > MaxSpan {
		request.Detach = -1
	}
	_, err := persist(ctx, outageGrace, func() (reply, error) {
		return reply{}, c.renew(ctx, request, askPatience, acks{count: c.request.Replicas, wait: grantAckWait})
	})
	_ = c.leave(ctx, releaseLimit, nil) // if this fails, the lease expires by itself
	return err
}

func (l *Lease) stop() {
	l.stopRenewing()
	<-l.stopped
}

// keep is the one lease loop, for every topology.
func (l *Lease) keep(ctx context.Context, sent Instant) {
	defer close(l.stopped)
	c, ttl := l.claim, l.claim.request.TTL
	interval := func() time.Duration {
		return renewInterval(ttl, slices.ContainsFunc(c.panel, (*seat).primaryMoves), slices.ContainsFunc(c.panel, (*seat).isDeaf))
	}

	for next := sent.Add(interval()); ; {
		select {
		case <-time.After(clock.Step(min(next, l.expiry()))):
		case <-c.notices:
			next = 0
		case <-ctx.Done():
			return
		}
		if l.expiry().Passed() {
			l.record(0, ErrExpired)
		}
		if !next.Passed() {
			continue
		}

		sent = clock.Now()
		limit := min(renewPatience(ttl), clock.Until(l.expiry()))
		err := c.renew(ctx, c.step("renew"), limit, noAcks(renewAckWait(ttl)))
		if ctx.Err() != nil {
			return
		}
		l.record(sent, err)
		if next = sent.Add(interval()); err != nil && !isLoss(err) {
			next = min(next, clock.Now().Add(retryDelay))
		}
	}
}

// expiry returns when the lease ends, unless it is lost already.
func (l *Lease) expiry() Instant {
	if o := l.Outlook(0); o.Lost == nil {
		return o.End
	}
	return clock.Never
}

// record notes the result of a renewal. A loss is final, and stops the deadlines moving.
func (l *Lease) record(sent Instant, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.loss != nil:
		if errors.Is(err, ErrTaken) {
			l.loss = err
		}
	case err == nil:
		l.confirmed, l.trouble = sent, nil
	case isLoss(err):
		l.loss = err
		close(l.lost)
	default:
		l.trouble = err
	}
	offer(l.changed, struct{}{})
}

func isLoss(err error) bool {
	return slices.ContainsFunc([]error{ErrExpired, ErrGone, ErrRevoked, ErrTaken}, func(loss error) bool {
		return errors.Is(err, loss)
	})
}
