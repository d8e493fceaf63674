package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlock-run/redlock-run/internal/conn"
)

// panel is all the servers of one lock. A single server is a majority of one,
// so there is one protocol for every topology.
type panel []*seat

// answer is what one seat said.
type answer struct {
	reply
	seat *seat
	err  error
}

type seatCall func(context.Context, *seat) (reply, error)

func (l *Locker) panel(key string) panel {
	keys := Keys(key)
	p := make(panel, len(l.servers))
	for i, server := range l.servers {
		p[i] = &seat{server: server, route: server.Route(key), keys: keys, patience: firstPatience}
	}
	return p
}

func (p panel) isQuorum() bool { return len(p) > 1 }

func (p panel) majority() int { return len(p)/2 + 1 }

// veto is how many refusals leave no majority.
func (p panel) veto() int { return len(p) - p.majority() + 1 }

// dispatch starts call on every seat, after that seat's earlier calls, so that
// a release never overtakes the request that it undoes.
func (p panel) dispatch(ctx context.Context, limit time.Duration, call seatCall) <-chan answer {
	answers := make(chan answer, len(p))
	for _, s := range p {
		ctx, cancel := context.WithTimeout(ctx, limit)
		previous, done := s.previous, make(chan struct{})
		s.previous = done
		go func() {
			defer cancel()
			if previous != nil {
				<-previous
			}
			r, err := call(ctx, s)
			if err != nil || r.Outcome != "" {
				s.isAiling.Store(err != nil)
			}
			close(done)
			answers <- answer{reply: r, seat: s, err: err}
		}()
	}
	return answers
}

// collect gathers answers until enough says that they suffice, or all are in.
func (p panel) collect(ctx context.Context, incoming <-chan answer, enough func(tally) bool) tally {
	var t tally
	for len(t) < len(p) && !enough(t) {
		select {
		case a := <-incoming:
			t = t.with(a)
		case <-ctx.Done():
			return t
		}
	}
	return t
}

// poll gathers a majority of answers, then lingers for the seats that are in good health.
func (p panel) poll(ctx context.Context, limit, linger time.Duration, call seatCall) tally {
	incoming := p.dispatch(ctx, limit, call)
	t := p.collect(ctx, incoming, func(t tally) bool { return len(t.answered()) >= p.majority() })
	if len(t) == len(p) {
		return t
	}
	isAwaited := func(s *seat) bool {
		return !s.isAiling.Load() && !slices.ContainsFunc(t, func(a answer) bool { return a.seat == s })
	}
	timeout := time.After(linger)
	for slices.ContainsFunc(p, isAwaited) {
		select {
		case a := <-incoming:
			t = t.with(a)
		case <-ctx.Done():
			return t
		case <-timeout:
			for _, s := range p {
				if isAwaited(s) {
					s.isAiling.Store(true)
				}
			}
			return t
		}
	}
	return t
}

// failure explains why too few seats answered, or is nil if enough did.
func (p panel) failure(t tally) error {
	answered := len(t.answered())
	if answered >= p.majority() {
		return nil
	}
	causes := t.where(func(a answer) bool { return errors.Is(a.err, ErrDenied) })
	if len(causes) < p.veto() {
		causes = t.where(func(a answer) bool { return errors.Is(a.err, ErrUnavailable) })
	}
	switch {
	case len(causes) == 0:
		return conn.Wrap(p[0].server.String(), context.DeadlineExceeded)
	case p.isQuorum():
		return fmt.Errorf("no quorum (%d of %d servers answered): %w", answered, len(p), causes[0].err)
	}
	return causes[0].err
}

// tally is the answers to one round of calls.
type tally []answer

// with adds an answer, unless the same server has already voted under another name.
func (t tally) with(a answer) tally {
	if twin := slices.IndexFunc(t, func(b answer) bool { return a.Epoch != "" && a.Epoch == b.Epoch }); twin >= 0 {
		a = answer{seat: a.seat, err: invalidf("%s and %s: %w", t[twin].seat.server, a.seat.server, conn.ErrNamedTwice)}
	}
	return append(t, a)
}

func (t tally) where(keep func(answer) bool) tally {
	return slices.DeleteFunc(slices.Clone(t), func(a answer) bool { return !keep(a) })
}

func (t tally) answered() tally {
	return t.where(func(a answer) bool { return a.err == nil })
}

func (t tally) saying(outcomes ...outcome) tally {
	return t.where(func(a answer) bool { return slices.Contains(outcomes, a.Outcome) })
}
