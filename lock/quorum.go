package lock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redlock-run/redlock-run/internal/conn"
)

// quorum is all the servers of one lock. A single server is a majority of one,
// so every topology takes the same steps.
type quorum []*instance

type instanceCall func(context.Context, *instance) (reply, error)

func (l *Locker) quorum(key string) quorum {
	keys := declaredKeys(key)
	q := make(quorum, len(l.servers))
	for i, server := range l.servers {
		q[i] = &instance{server: server, route: server.Route(key), keys: keys}
	}
	return q
}

// close ends the connections, once the calls that are under way have ended.
func (q quorum) close() {
	q.dispatch(context.Background(), 0, func(_ context.Context, in *instance) (reply, error) {
		in.route.Close()
		return reply{}, nil
	})
}

func (q quorum) hasSeveral() bool { return len(q) > 1 }

func (q quorum) majority() int { return len(q)/2 + 1 }

// veto is how many refusals leave no majority.
func (q quorum) veto() int { return len(q) - q.majority() + 1 }

// dispatch starts call on every instance, after that instance's earlier calls, so that
// a release never overtakes the request that it undoes.
func (q quorum) dispatch(ctx context.Context, limit time.Duration, call instanceCall) <-chan answer {
	answers := make(chan answer, len(q))
	for _, in := range q {
		ctx, cancel := context.WithTimeout(ctx, limit)
		previous, done := in.previous, make(chan struct{})
		in.previous = done
		go func() {
			defer cancel()
			if previous != nil {
				<-previous
			}
			r, err := call(ctx, in)
			if err != nil || r.Outcome != "" {
				in.isUnhealthy.Store(err != nil)
			}
			close(done)
			answers <- answer{reply: r, instance: in, err: err}
		}()
	}
	return answers
}

// collect gathers answers until enough says that they suffice, or all are in.
func (q quorum) collect(ctx context.Context, incoming <-chan answer, enough func(tally) bool) tally {
	var t tally
	for len(t) < len(q) && !enough(t) {
		select {
		case a := <-incoming:
			t = t.with(a)
		case <-ctx.Done():
			return t
		}
	}
	return t
}

// poll gathers a majority of answers, then lingers for the instances that are in good health.
func (q quorum) poll(ctx context.Context, limit, linger time.Duration, call instanceCall) tally {
	incoming := q.dispatch(ctx, limit, call)
	t := q.collect(ctx, incoming, func(t tally) bool { return len(t.answered()) >= q.majority() })
	if slices.ContainsFunc(t, func(a answer) bool { return a.Ledger.IsVital }) {
		linger = max(linger, repairLinger) // a server that has just restarted is slow, and needs it most
	}
	if len(t) == len(q) {
		return t
	}
	isAwaited := func(in *instance) bool {
		return !in.isUnhealthy.Load() && !slices.ContainsFunc(t, func(a answer) bool { return a.instance == in })
	}
	timeout := time.After(linger)
	for slices.ContainsFunc(q, isAwaited) {
		select {
		case a := <-incoming:
			t = t.with(a)
		case <-ctx.Done():
			return t
		case <-timeout:
			for _, in := range q {
				if isAwaited(in) {
					in.isUnhealthy.Store(true)
				}
			}
			return t
		}
	}
	return t
}

// failure explains why too few instances answered, or is nil if enough did.
func (q quorum) failure(t tally) error {
	answered := len(t.answered())
	if answered >= q.majority() {
		return nil
	}
	// Waiting is pointless only if enough of them fail for good.
	causes := t.failing(ErrDenied, ErrScript)
	if len(causes) < q.veto() {
		causes = t.failing(ErrUnavailable)
	}
	switch {
	case len(causes) == 0:
		return conn.Wrap(q[0].server.String(), context.DeadlineExceeded)
	case q.hasSeveral():
		return fmt.Errorf("no quorum (%d of %d servers answered): %w", answered, len(q), causes[0].err)
	}
	return causes[0].err
}
