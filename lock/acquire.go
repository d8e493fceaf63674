package lock

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/conn"
)

// Acquire takes a lock and keeps renewing it until it is released. ctx limits
// only the wait.
//
// It fails with a [*BusyError], a [*NotDueError], [ErrUnavailable], [ErrDenied],
// [ErrInvalid], [ErrEnded] or the error of ctx, and then holds nothing.
func (l *Locker) Acquire(ctx context.Context, request Request) (*Lease, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	if len(l.servers) > 1 && (request.Shared || request.Slots > 1) {
		return nil, invalidf("a quorum cannot count holders safely, so it offers neither slots nor shared locks")
	}
	w := waiter{claim: l.newClaim(request), waitEnd: clock.Now().Add(request.Wait)}
	confirmed, err := w.wait(ctx)
	if err != nil {
		// If this fails too, what we leave behind expires by itself.
		_ = w.leave(context.WithoutCancel(ctx), leaveLimit, nil)
		return nil, err
	}
	return newLease(w.claim, confirmed), nil
}

// waiter is a claim that has not been granted yet.
type waiter struct {
	*claim
	waitEnd Instant
	sent    Instant // when the latest look was sent
	splits  int     // rounds in a row that settled nothing

	obstacle    obstacle
	obstacleMet Instant
}

// wait looks at the lock until it is ours, and returns when that was confirmed.
func (w *waiter) wait(ctx context.Context) (Instant, error) {
	for v := w.look(ctx); ctx.Err() == nil; {
		if v.grant != nil {
			confirmed, err := w.accept(ctx, *v.grant)
			if err == nil {
				return confirmed, nil
			}
			v = verdictOn(err)
			continue
		}
		next, goesOn := w.nextLook(v)
		if !goesOn {
			return 0, v.err
		}
		w.undo(ctx)
		if v.obstacle != unsettled && !w.waitEnd.Passed() {
			offer(w.request.Progress, v.err)
		}
		if v = w.sleep(ctx, next); v.grant == nil && ctx.Err() == nil {
			v = w.look(ctx)
		}
	}
	return 0, ctx.Err()
}

// nextLook returns when to look again, or false to give up.
func (w *waiter) nextLook(v verdict) (Instant, bool) {
	if v.obstacle != w.obstacle {
		w.obstacle, w.obstacleMet = v.obstacle, w.sent
	}
	giveUp := max(w.waitEnd, w.obstacleMet.Add(v.obstacle.grace()))
	// Behind a holder, one last look as the wait ends gives our place up.
	if v.obstacle == refusal || w.sent >= giveUp || v.obstacle != anotherHolder && giveUp.Passed() {
		return 0, false
	}
	if v.obstacle == outage {
		v.lookIn = outageDelay(-clock.Until(w.obstacleMet))
	}
	return min(clock.Now().Add(v.lookIn), w.sent.Add(w.refreshEvery()), giveUp), true
}

func (w *waiter) refreshEvery() time.Duration {
	if every := w.request.ProgressEvery; every > 0 {
		return min(every, refreshInterval(w.request.TTL))
	}
	return refreshInterval(w.request.TTL)
}

// look asks for the lock, and for a place in the queue if there is time left.
func (w *waiter) look(ctx context.Context) verdict {
	w.me.Look++
	w.sent = clock.Now()
	request := w.step("acquire")
	request.Wait, request.Refresh = w.sent < w.waitEnd, w.refreshEvery().Milliseconds()
	request.Within, request.MustJoin = w.request.enclosing(), w.request.Under != ""

	t := w.poll(ctx, askPatience, splitLinger(w.splits), func(ctx context.Context, s *seat) (reply, error) {
		return s.acquire(ctx, request)
	})
	v := w.judge(t)
	if queued := t.saying(busy, settling); len(queued) > 0 && request.Wait {
		w.me.Ticket = queued[0].Ticket // keeps our turn if the server forgets the queue
	}
	if w.isQuorum() && v.obstacle == unsettled {
		w.splits++
		v.lookIn = splitDelay(w.splits)
	} else {
		w.splits = 0
	}
	return v
}

// sleep returns at the given time or when told to, with the grant if one was handed over.
func (w *waiter) sleep(ctx context.Context, until Instant) verdict {
	for !until.Passed() {
		select {
		case notice := <-w.notices:
			// Only a grant on our latest look tells us when its lease began.
			r := reply{Member: w.me}
			r.Member.Slot = nil // or decoding would write through it
			if json.Unmarshal([]byte(notice), &r) == nil && r.Outcome == granted && r.Member.Look == w.me.Look {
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
	w.me.Look++ // whatever is still on its way, in either direction, is outdated now
	asked := w.me
	w.me = grant.Member
	w.me.Look = asked.Look
	if only := w.panel[0]; !w.isQuorum() {
		only.handedOver(grant)
		if !w.needsConfirming(grant) {
			only.counted(grant)
			return w.sent, nil
		}
	}
	sent := clock.Now()
	err := w.renew(ctx, w.step("renew"), askPatience, acks{count: w.request.Replicas, wait: grantAckWait})
	if (err == nil || isLoss(err)) && w.isOverdue(sent) {
		slow := fmt.Errorf("it took more than a third of the %v TTL to confirm the lock", w.request.TTL)
		err = conn.Wrap(w.panel[0].server.String(), slow)
	}
	if err != nil {
		w.me = asked
	}
	return sent, err
}

func (w *waiter) needsConfirming(grant reply) bool {
	needsReplicas := grant.Replicas > 0
	if w.request.Replicas != nil {
		needsReplicas = *w.request.Replicas > 0
	}
	return w.panel[0].primaryMoves() || needsReplicas || w.isOverdue(w.sent)
}

func (w *waiter) isOverdue(sent Instant) bool {
	return sent.Add(refreshInterval(w.request.TTL)).Passed()
}
