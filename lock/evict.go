package lock

import (
	"context"
	"slices"
)

// Evict ends every lease that has the token, and returns their holders once
// they are gone. A detached lock goes at once. A running holder is told that
// it has lost the lock, and keeps others out until it releases or its lease ends.
func (l *Locker) Evict(ctx context.Context, key, token string) ([]Holder, error) {
	if err := (Request{Key: key, Token: token}).Validate(); err != nil {
		return nil, err
	}
	p := l.panel(key)
	status, err := p.status(ctx)
	evicted := slices.DeleteFunc(status.Holders, func(h Holder) bool { return h.Token != token || h.Kind == KindForeign })
	if err != nil || len(evicted) == 0 {
		return nil, err
	}

	t := p.poll(ctx, releaseLimit, fullLinger, func(ctx context.Context, s *seat) (reply, error) {
		return persist(ctx, outageGrace, func() (reply, error) {
			return s.write(ctx, step{Name: "revoke", Token: token}, noAcks(grantAckWait))
		})
	})
	if err := p.failure(t); err != nil {
		return nil, err
	}

	isStillRunning := func(h Holder) bool {
		return h.Kind == KindRun && slices.ContainsFunc(evicted, func(e Holder) bool { return e.ID == h.ID })
	}
	for remaining := evicted; slices.ContainsFunc(remaining, isStillRunning); remaining = status.Holders {
		if !sleep(ctx, evictionPoll) {
			return nil, ctx.Err()
		}
		if status, err = p.status(ctx); err != nil {
			return nil, err
		}
	}
	return evicted, nil
}
