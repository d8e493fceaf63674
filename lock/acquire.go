package lock

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/conn"
)

// Acquire takes a lock and keeps renewing it until it is released. ctx limits
// only the wait.
//
// It fails with a [*BusyError], a [*NotDueError], a [*CancelledError], [ErrUnavailable],
// [ErrDenied], [ErrScript], [ErrInvalid], [ErrEnded] or the error of ctx, and then holds nothing.
func (l *Locker) Acquire(ctx context.Context, request Request) (*Lease, error) {
	if err := l.check(request); err != nil {
		return nil, err
	}
	lease, err := l.acquire(ctx, ctx, request, newCall(request))
	if err == nil && !request.BeginsLater {
		lease.Begin()
	}
	return lease, err
}

func (l *Locker) check(request Request) error {
	switch err := request.Validate(); {
	case err != nil || len(l.servers) == 1:
		return err
	case request.Shared || request.Slots > 1:
		return invalidf("a quorum cannot count holders safely, so it offers neither slots nor shared locks")
	case request.Urgent:
		return invalidf("the servers of a quorum cannot agree on the queue's order, so no waiter can be urgent")
	case request.Supersede:
		return invalidf("the servers of a quorum cannot agree on the queue's order, so no waiter can supersede another")
	}
	return nil
}

// call is what the locks of one call of Acquire or AcquireAll have in common.
type call struct {
	called, waitEnd Instant
	calledAt        time.Time
	id, token       string // the token is new in each round
	changed         chan struct{}
	holdsOthers     bool // so it must not wait behind a detached lock
	isGathering     bool // other keys are yet to be taken
}

func newCall(request Request) call {
	now, token := clock.Now(), newToken(request.Key)
	return call{
		called: now, waitEnd: now.Add(request.Wait), calledAt: time.Now(),
		id: memberID(token), token: token, changed: make(chan struct{}, 1),
	}
}

// acquire waits until limit ends. The lease's context has the values of ctx.
func (l *Locker) acquire(ctx, limit context.Context, request Request, c call) (*Lease, error) {
	if err := limit.Err(); err != nil {
		return nil, err
	}
	// A deadline would cut a request short, and the release could then overtake it.
	waiting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(limit, stop)()

	s := l.newSession(request, c)
	w := waiter{session: s, call: c}
	confirmed, err := w.wait(waiting)
	if err != nil {
		// If this fails too, what we leave behind expires by itself.
		_ = s.leave(context.WithoutCancel(ctx), leaveLimit, nil)
		return nil, cmp.Or(limit.Err(), err)
	}
	return newLease(ctx, s, confirmed, c.changed), nil
}

// waiter gets a session its grant.
type waiter struct {
	session *session
	call
	sent   Instant // when the latest attempt was sent
	asOf   Instant // of its answer; see reply
	splits int     // rounds in a row that settled nothing

	obstacle    obstacle
	obstacleMet Instant
	unconfirmed Instant // since when an outage has spoiled each grant; 0 if none has
}

// wait asks for the lock until it is ours, and returns when that was confirmed.
func (w *waiter) wait(ctx context.Context) (Instant, error) {
	for v := w.attempt(ctx); ctx.Err() == nil; {
		if v.grant != nil {
			confirmed, err := w.accept(ctx, *v.grant)
			if err == nil {
				return confirmed, nil
			}
			if v = verdictOn(err); v.obstacle == outage {
				// Callers that take turns at such grants must not keep each other trying.
				w.unconfirmed = cmp.Or(w.unconfirmed, w.sent)
				w.meet(v, w.unconfirmed)
			}
			continue
		}
		if blocked, ok := errors.AsType[*BusyError](v.err); ok {
			blocked.Key = w.session.request.Key
		}
		next, goesOn := w.nextAttempt(v)
		if !goesOn {
			return 0, v.err
		}
		w.session.undo(ctx)
		if v.obstacle != unsettled && !w.waitEnd.Passed() {
			offer(w.session.request.Progress, v.err)
		}
		if v = w.sleep(ctx, next); v.grant == nil && ctx.Err() == nil {
			v = w.attempt(ctx)
		}
	}
	return 0, ctx.Err()
}

// nextAttempt returns when to ask again, or false to give up.
func (w *waiter) nextAttempt(v verdict) (Instant, bool) {
	w.meet(v, w.sent)
	if blocked, ok := errors.AsType[*BusyError](v.err); ok && w.holdsOthers && blocked.isDetached() {
		return 0, false
	}
	giveUp := max(w.waitEnd, w.obstacleMet.Add(v.obstacle.grace()))
	// Behind a holder, one last attempt as the wait ends gives our place up.
	if v.obstacle == refusal || w.sent >= giveUp || v.obstacle != anotherHolder && giveUp.Passed() {
		return 0, false
	}
	if v.obstacle == outage {
		v.retryIn = backOff(clock.Since(w.obstacleMet), waiterBackOff)
	}
	return min(clock.Now().Add(v.retryIn), w.sent.Add(w.refreshEvery()), giveUp), true
}

// meet notes since when an obstacle has been in the way, if it is a new one.
func (w *waiter) meet(v verdict, since Instant) {
	if v.obstacle == w.obstacle {
		return
	}
	w.obstacle, w.obstacleMet = v.obstacle, since
	switch j := w.session.journal; v.obstacle {
	case outage:
		j.note("outage", "cannot ask for the lock, and will try again: "+v.err.Error(), slog.String("error", v.err.Error()))
	case unsettled:
		j.note("settling", "nobody is admitted for a moment, until it is clear who holds the lock")
	default:
	}
}

func (w *waiter) refreshEvery() time.Duration {
	request := w.session.request
	if request.ProgressEvery > 0 {
		return min(request.ProgressEvery, refreshInterval(request.TTL))
	}
	return refreshInterval(request.TTL)
}

// attempt asks for the lock, and for a place in the queue if there is time left.
func (w *waiter) attempt(ctx context.Context) verdict {
	s := w.session
	if s.request.Supersede && s.me.Called == 0 {
		if err := w.dateCall(ctx); err != nil {
			return verdictOn(err)
		}
	}
	t := w.ask(ctx, false)
	if t.awaitsMigration() {
		t = w.ask(ctx, true)
	}
	for _, a := range t.failing(ErrScript) {
		s.journal.note("script_failed", a.err.Error(), a.instance.attr())
	}
	if ledgers := t.disputedLedgers(); ledgers != nil {
		s.repair(ctx, ledgers)
		t = w.ask(ctx, false)
	}
	v := s.quorum.judge(t, s.request.Key, s.me)
	if s.quorum.hasSeveral() && v.obstacle == unsettled {
		w.splits++
		v.retryIn = splitDelay(w.splits)
	} else {
		w.splits = 0
	}
	return v
}

// dateCall finds when the call was made by the server's clock. When its request
// arrives says little of that, so it takes the quickest of a few round trips.
func (w *waiter) dateCall(ctx context.Context) error {
	w.sent = clock.Now()
	q, quickest := w.session.quorum, Forever
	for try := 0; try < 3 && quickest > promptReply; try++ {
		sent := clock.Now()
		t := q.poll(ctx, q[0].server.ConnectTimeout(), 0, func(ctx context.Context, in *instance) (reply, error) {
			r, _, err := in.eval(ctx, step{Name: "clock"}, conn.Call{DialledSince: sent.Add(-freshLink)}) // the name may move
			return r, err
		})
		if err := q.failure(t); err != nil {
			return err
		}
		if trip := clock.Since(sent); trip < quickest {
			quickest, w.session.me.Called = trip, t[0].Now-(clock.Since(w.called)-trip/2).Milliseconds()
		}
	}
	return nil
}

func (w *waiter) ask(ctx context.Context, mayMigrate bool) tally {
	s := w.session
	s.me.Seq++
	w.sent = clock.Now()
	request := s.step("acquire")
	request.MayMigrate = mayMigrate
	request.Wait, request.Refresh = w.sent < w.waitEnd, w.refreshEvery().Milliseconds()
	request.Within, request.MustJoin = s.request.enclosing(), s.request.mustJoin()
	request.Token = cmp.Or(s.request.Under, s.request.Token)
	request.Waited = time.Duration(w.sent - w.called).Milliseconds()

	// Whoever has the time sits through a slow handshake.
	limit := max(min(clock.Until(w.waitEnd), s.quorum[0].server.ConnectTimeout()), attemptLimit)
	t := s.quorum.poll(ctx, limit, splitLinger(w.splits), func(ctx context.Context, in *instance) (reply, error) {
		return in.acquire(ctx, request)
	})
	if answered := t.answered(); len(answered) > 0 {
		w.asOf = answered.asOf()
	}
	if queued := t.saying(busy, settling); len(queued) > 0 && request.Wait {
		s.me.Ticket = queued[0].Ticket // keeps our turn if the server forgets the queue
	}
	return t
}

// sleep returns at the given time or when told to, with the grant if one was handed over.
func (w *waiter) sleep(ctx context.Context, until Instant) verdict {
	me := w.session.me
	for !until.Passed() {
		select {
		case notice := <-w.session.notices:
			// Only a grant on our latest attempt tells us when its lease began.
			r := reply{Member: me}
			r.Member.Slot = nil // or decoding would write through it
			if json.Unmarshal([]byte(notice), &r) == nil && r.Outcome == granted && r.Member.Seq == me.Seq {
				return verdict{grant: &r}
			}
			return verdict{}
		case <-time.After(clock.Step(until)):
		case <-ctx.Done():
			return verdict{}
		}
	}
	return verdict{}
}

// accept makes sure that a grant can be relied on, and returns when it was confirmed.
func (w *waiter) accept(ctx context.Context, grant reply) (Instant, error) {
	s, asked := w.session, w.session.me
	s.me = grant.Member
	asked.Seq++ // whatever is still on its way, in either direction, is outdated now
	s.me.Seq, s.me.Ticket, s.me.HoldOnFailure = asked.Seq, "", s.request.HoldOnFailure
	if only := s.quorum[0]; !s.quorum.hasSeveral() {
		only.handedOver(grant)
		if !w.needsConfirming(grant) {
			only.confirm(grant)
			return w.asOf, nil
		}
	}
	sent := clock.Now()
	confirmed, err := s.renew(ctx, s.step("renew"), s.quorum[0].server.ConnectTimeout(), s.grantProof())
	if (err == nil || IsLoss(err)) && w.isOverdue(sent) {
		slow := fmt.Errorf("it took more than a third of the %v TTL to confirm the lock", s.request.TTL)
		err = conn.Wrap(s.quorum[0].server.String(), slow)
	}
	if err != nil {
		s.me = asked
	}
	return confirmed, err
}

// needsConfirming reports whether a grant proves too little by itself (I4), or
// has yet to claim its tick (I10) or to arm its freeze.
func (w *waiter) needsConfirming(grant reply) bool {
	needsReplicas := grant.Replicas > 0
	if required := w.session.request.Replicas; required != nil {
		needsReplicas = *required > 0
	}
	return grant.Member.Tick.isClaim() || w.session.request.HoldOnFailure || w.session.quorum[0].hasWitnesses() || needsReplicas ||
		w.isOverdue(w.asOf) || grant.Replicated && clock.Since(w.asOf) > freshLink
}

func (w *waiter) isOverdue(sent Instant) bool {
	return clock.Since(sent) >= refreshInterval(w.session.request.TTL)
}
