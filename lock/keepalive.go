package lock

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// renewal is the result of one.
type renewal struct {
	sent, confirmed Instant
	err             error
}

// keepAlive is the one lease loop, for every topology. Renewals run beside it,
// so that a slow one delays no alarm.
func (l *Lease) keepAlive(ctx context.Context) {
	defer close(l.stopped)
	s := l.session
	var (
		next     = l.nextRenewal(l.confirmed)
		isUrgent bool         // the next one is unscheduled, so something may have moved
		underWay chan renewal // nil between renewals
		outage   Instant      // when renewals began to fail; 0 while they succeed
	)
	for {
		wake := l.checkDeadlines()
		switch {
		case underWay != nil:
		case isUrgent || next.Passed():
			underWay = make(chan renewal, 1)
			go l.renew(ctx, isUrgent, underWay)
			isUrgent = false
		default:
			wake = min(wake, next)
		}

		select {
		case <-time.After(clock.Step(wake)):
		case <-s.notices:
			isUrgent = true
		case r := <-underWay:
			underWay, outage = nil, l.noteOutage(outage, r)
			l.record(r.confirmed, r.err)
			if next = l.nextRenewal(r.sent); outage != 0 {
				next = min(next, clock.Now().Add(backOff(clock.Since(outage), min(holderBackOff, s.request.TTL/20))))
			}
		case <-ctx.Done():
			if underWay != nil {
				<-underWay
			}
			return
		}
	}
}

// nextRenewal comes sooner for a holder that nobody can tell anything.
func (l *Lease) nextRenewal(last Instant) Instant {
	if s := l.session; slices.ContainsFunc(s.quorum, (*instance).isPolling) {
		return last.Add(min(s.renewInterval(), pollInterval))
	}
	return last.Add(l.session.renewInterval())
}

func (l *Lease) renew(ctx context.Context, isUrgent bool, result chan<- renewal) {
	s, r := l.session, renewal{sent: clock.Now()}
	// Each scheduled renewal dials anew, to find out if a name has moved.
	want := proof{replicas: new(0), ackWait: renewAckWait(s.request.TTL), maxAge: s.renewInterval() * 9 / 10}
	if isUrgent {
		want.maxAge = 0
	}
	r.confirmed, r.err = s.renew(ctx, s.step("renew"), renewLimit(s.request.TTL), want)
	result <- r
}

// noteOutage returns when the outage began, or 0 if the renewal got an answer.
func (l *Lease) noteOutage(began Instant, r renewal) Instant {
	j, hasFailed := l.session.journal, r.err != nil && !IsLoss(r.err)
	switch {
	case hasFailed && began == 0:
		j.note("outage", "cannot renew the lease, and will keep trying: "+r.err.Error(), slog.String("error", r.err.Error()))
		return r.sent
	case hasFailed:
		return began
	case began != 0 && r.err == nil:
		lasted := clock.Since(began).Round(time.Millisecond)
		j.note("renewed", "renewed the lease, after an outage of "+lasted.String(), slog.Int64("outage_ms", lasted.Milliseconds()))
	}
	return 0
}

// checkDeadlines acts on those that have passed, and returns the next.
func (l *Lease) checkDeadlines() Instant {
	switch o := l.Outlook(DefaultGrace); {
	case o.Lost != nil:
		return clock.Never
	case o.End.Passed():
		l.record(0, ErrExpired)
		return clock.Never
	case o.Term.Passed():
		l.mu.Lock()
		defer l.mu.Unlock()
		l.raiseAlarm(ErrExpired)
		return o.End
	default:
		return o.Term
	}
}

// record notes the result of a renewal. A loss is final, and stops the deadlines moving.
func (l *Lease) record(confirmed Instant, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.loss != nil:
		if errors.Is(err, ErrTaken) {
			l.loss = err
		}
	case err == nil:
		l.confirmed, l.trouble = max(l.confirmed, confirmed), nil
	case IsLoss(err):
		l.loss = err
		l.raiseAlarm(err)
	default:
		l.trouble = err
	}
	offer(l.changed, struct{}{})
}

// raiseAlarm tells the work to stop, once. l.mu is held.
func (l *Lease) raiseAlarm(cause error) {
	if l.alarm == nil {
		l.alarm = cause
		l.stopWork(cause)
		close(l.lost)
	}
}
