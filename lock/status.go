package lock

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Kind says how a lock came to be held.
type Kind string

// The kinds of holder.
const (
	KindRun      Kind = "run"     // a lease that is being renewed
	KindDetached Kind = "acquire" // see [Lease.Detach]
	KindForeign  Kind = "foreign" // a key that this package did not write
)

// Status is a snapshot of a lock. Its times are the server's; a zero one is unknown.
type Status struct {
	Key         string
	Now         time.Time
	Holders     []Holder
	Waiters     []Waiter
	LastRun     *Run
	LastSuccess time.Time
	NextDue     time.Time
}

// Holder is one lease. Of a foreign one, only Kind and ExpiresIn are known.
type Holder struct {
	Grant
	Who
	Kind      Kind
	Since     time.Time
	HeldFor   time.Duration
	ExpiresIn time.Duration // may be [Forever]
}

// Waiter is one place in the queue.
type Waiter struct {
	Who
	Since time.Time
}

// Run is a holding that has ended.
type Run struct {
	Who
	Started, Ended time.Time
	// ExitCode is nil if the holder vanished.
	ExitCode *int
}

// Status describes a lock, and changes nothing.
func (l *Locker) Status(ctx context.Context, key string) (Status, error) {
	if err := validateKey(key); err != nil {
		return Status{}, err
	}
	return l.panel(key).status(ctx)
}

func (p panel) status(ctx context.Context) (Status, error) {
	t := p.poll(ctx, releaseLimit, voteLinger, func(ctx context.Context, s *seat) (reply, error) {
		return persist(ctx, outageGrace, func() (reply, error) {
			r, _, err := s.eval(ctx, s.call(step{Name: "status"}))
			return r, err
		})
	})
	if err := p.failure(t); err != nil {
		return Status{}, err
	}
	return p.merge(p[0].keys[0], t.answered()), nil
}

// merge combines the servers' views. A holder counts if it may have a majority.
func (p panel) merge(key string, views tally) Status {
	status := Status{Key: key}
	needed := max(p.majority()-(len(p)-len(views)), 1)
	votes, isListed := map[string]int{}, map[string]bool{}
	for _, view := range views {
		for _, holder := range view.holders() {
			if votes[holder.ID]++; votes[holder.ID] == needed {
				status.Holders = append(status.Holders, holder)
			}
		}
		for _, w := range view.Waiters {
			if !isListed[w.ID] {
				isListed[w.ID] = true
				status.Waiters = append(status.Waiters, Waiter{Who: w.Who, Since: timeAt(w.Since)})
			}
		}
		if run := view.Run.export(); run != nil && (status.LastRun == nil || run.Started.After(status.LastRun.Started)) {
			status.LastRun = run
		}
		status.Now = later(status.Now, view.Now)
		status.LastSuccess = later(status.LastSuccess, view.LastSuccess)
		status.NextDue = later(status.NextDue, view.NextDue)
	}
	slices.SortStableFunc(status.Holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(a.Fence, b.Fence), a.Since.Compare(b.Since))
	})
	return status
}

func (r reply) holders() []Holder {
	var holders []Holder
	if r.Foreign {
		holders = append(holders, Holder{Kind: KindForeign, ExpiresIn: lifetime(r.ForeignTTL, r.ForeignTTL < 0)})
	}
	for _, m := range r.Holders {
		holders = append(holders, Holder{
			Grant: m.grant(), Who: m.Who, Kind: m.Kind, Since: timeAt(m.Since),
			HeldFor: millis(r.Now - m.Since), ExpiresIn: lifetime(m.Deadline-r.Now, m.Deadline == foreverDeadline),
		})
	}
	return holders
}

func (m member) grant() Grant { return Grant{ID: m.ID, Token: m.Token, Fence: m.Fence, Slot: m.Slot} }

func (r *runRecord) export() *Run {
	if r == nil {
		return nil
	}
	return &Run{Who: r.Who, Started: timeAt(r.Started), Ended: timeAt(r.Ended), ExitCode: r.ExitCode}
}

func lifetime(ms int64, isEndless bool) time.Duration {
	if isEndless {
		return Forever
	}
	return millis(ms)
}

func timeAt(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

func later(t time.Time, ms int64) time.Time {
	if other := timeAt(ms); other.After(t) {
		return other
	}
	return t
}
