package lock

import (
	"context"
	"slices"
)

// Cancel takes the waiter with the ID out of the queue, or every waiter if id is
// empty, and returns them. Each one fails with a [*CancelledError] that names by.
func (l *Locker) Cancel(ctx context.Context, key, id string, by Who) ([]Waiter, error) {
	if err := (Request{Key: key, Who: by}).Validate(); err != nil {
		return nil, err
	}
	q := l.quorum(key)
	defer q.close()
	t, err := q.command(ctx, step{Name: "cancel", Waiter: id, By: &by})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(t, func(a answer) bool { return a.Format1 }) {
		return nil, invalidf("%q is in use by version 0.1.0, under which no waiter can be cancelled", key)
	}

	waiters := t.waiters()
	// One server's word is enough for a waiter, which may leave before the rest have
	// been asked. But it may just have won the rest.
	if q.hasSeveral() && len(waiters) > 0 {
		status, err := q.status(ctx)
		if err != nil {
			return nil, err
		}
		waiters = slices.DeleteFunc(waiters, func(w Waiter) bool {
			return slices.ContainsFunc(status.Holders, func(h Holder) bool { return h.ID == w.ID && h.RevokedBy == nil })
		})
	}
	slices.SortFunc(waiters, func(a, b Waiter) int { return a.Since.Compare(b.Since) })
	return waiters, nil
}
