package lock

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/redlock-run/redlock-run/internal/conn"
)

// claim is one caller's dealings with one lock, from its first request to its release.
type claim struct {
	panel
	request       Request
	me            member
	notices       chan string // a hand-over, or "" for "look now"
	stopListening context.CancelFunc
}

func (l *Locker) newClaim(request Request) *claim {
	request.TTL = cmp.Or(request.TTL, DefaultTTL).Truncate(time.Millisecond)
	id := uuid.NewString()
	c := &claim{panel: l.panel(request.Key), request: request, notices: make(chan string, 4)}
	c.me = member{
		ID:          id,
		Token:       cmp.Or(request.Token, id),
		Who:         request.Who,
		TTL:         request.TTL.Milliseconds(),
		Slots:       max(request.Slots, 1),
		Shared:      request.Shared,
		Period:      request.Period.Milliseconds(),
		RetryFailed: request.RetryFailed,
		Quorum:      c.isQuorum(),
	}
	if request.Slots == 1 { // an exclusive lock, for a caller that expects a slot
		c.me.Slot = new(0)
	}

	var ctx context.Context
	ctx, c.stopListening = context.WithCancel(context.Background())
	for _, s := range c.panel {
		channel := fmt.Sprintf("%s:%d:%d:%s", s.keys[1], s.server.DB(), c.me.TTL, id)
		s.listener = listen(ctx, s, channel, c.notices)
	}
	return c
}

// step returns a request about our member as it is now; calls may outlive changes to it.
func (c *claim) step(name string) step {
	return step{Name: name, Member: new(c.me)}
}

// renew asks every server to extend the lease. It returns nil if a majority
// did, the reason if the lease is lost, and otherwise why that is unknown.
func (c *claim) renew(ctx context.Context, request step, limit time.Duration, want acks) error {
	incoming := c.dispatch(ctx, limit, func(ctx context.Context, s *seat) (reply, error) {
		return s.renew(ctx, request, want)
	})
	t := c.collect(ctx, incoming, func(t tally) bool {
		return len(t.saying(held)) >= c.majority() || len(t.saying(lost, taken, forced)) >= c.veto()
	})

	switch {
	case len(t.saying(taken)) >= c.veto():
		return ErrTaken
	case len(t.saying(forced)) > 0:
		return ErrRevoked
	case len(t.saying(lost, taken)) >= c.veto():
		return ErrGone
	case len(t.saying(held)) < c.majority():
		return c.failure(t.where(func(a answer) bool { return a.err != nil || a.Outcome == held }))
	}
	if c.isQuorum() {
		c.retake(ctx, request, limit)
	}
	return nil
}

// retake wins back the servers that lack our lease, while a majority has it.
func (c *claim) retake(ctx context.Context, request step, limit time.Duration) {
	request.Retake = true
	c.dispatch(ctx, limit, func(ctx context.Context, s *seat) (reply, error) {
		if s.last != lost && s.last != taken {
			return reply{}, nil
		}
		return s.renew(ctx, request, noAcks(0))
	})
}

// undo returns whatever was granted in a round that did not win the lock.
func (c *claim) undo(ctx context.Context) {
	request := c.step("release")
	request.Undo = c.isQuorum()
	c.dispatch(ctx, askPatience, func(ctx context.Context, s *seat) (reply, error) {
		if s.last == "" || s.last == busy || s.last == settling {
			return reply{}, nil
		}
		s.last, s.epoch, s.hasCounted = "", "", false
		r, _, err := s.eval(ctx, s.call(request))
		return r, err
	})
}

// leave gives up whatever we have on any server. exitCode is nil if no work began.
func (c *claim) leave(ctx context.Context, limit time.Duration, exitCode *int) error {
	defer c.stopListening()
	request := c.step("release")
	request.ExitCode = exitCode
	t := c.poll(ctx, limit, fullLinger, func(ctx context.Context, s *seat) (reply, error) {
		if !s.hasRecord {
			return reply{}, nil
		}
		return persist(ctx, limit, func() (reply, error) {
			r, err := s.write(ctx, request, noAcks(renewAckWait(c.request.TTL)))
			if conn.WasNotSent(err) {
				s.isAiling.Store(true) // the rest of a quorum need not wait for our retries
			}
			return r, err
		})
	})
	return c.failure(t)
}
