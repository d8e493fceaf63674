package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/conn"
)

// instance is one server's part in one lock. Its quorum makes one call on it at a time.
type instance struct {
	server   *conn.Server
	route    *conn.Route
	keys     []string
	listener *listener // nil unless we hold or wait
	journal  journal

	previous    chan struct{} // closed when the latest call has ended
	isUnhealthy atomic.Bool   // its last answer was an error, or is overdue

	isReplicated  atomic.Bool
	replicas      int // online, at the last answer
	knownReplicas int // the most that there have been, in this epoch
	epoch         string
	dialTook      time.Duration // the last write that needed a new connection
	marks         marks
	renewed       extension
	needsRepair   atomic.Bool // it has forgotten our lease, and so perhaps more

	standing     standing
	countedEpoch string  // in which we got that standing
	hasFailed    bool    // since then
	last         outcome // of the last acquire or renew that was answered
}

// standing is what a server may have of ours.
type standing int

const (
	absent    standing = iota
	recorded           // a place, or a grant that we have not relied on
	confirmed          // a lease, which we may reclaim if the server forgets it
)

// proof says what it takes for an answer to count (I4).
type proof struct {
	// replicas must have the write. If nil, one must if any is online and WAIT is allowed.
	replicas *int
	ackWait  time.Duration
	// maxAge is the age at which a connection to a plain URL is replaced.
	maxAge time.Duration
	// isFinal marks a write that nobody will repeat, so no failover may be under way.
	isFinal bool
	// glance is how long the witnesses get, if the replicas have answered for them.
	glance time.Duration
}

func (in *instance) hasWitnesses() bool { return in.route.Topology() != conn.Single }

func (in *instance) canFailOver() bool { return in.hasWitnesses() || in.isReplicated.Load() }

func (in *instance) isPolling() bool { return in.listener.isPolling.Load() }

// complete adds what depends on the server.
func (in *instance) complete(request step) step {
	request.DB = in.server.DB()
	if request.Member != nil {
		request.Member = new(*request.Member)
		request.Member.Polling = in.isPolling()
	}
	return request
}

// eval runs a step. Of options it uses all but the script and its arguments.
func (in *instance) eval(ctx context.Context, request step, options conn.Call) (reply, conn.Result, error) {
	for request.Unverified = in.hasWitnesses(); ; request.Unverified = false {
		sent := clock.Now()
		var result conn.Result
		r, err := in.renewed.run(in.complete(request), in.keys, func(call conn.Call) (_ string, err error) {
			options.Script, options.Keys, options.Args = call.Script, call.Keys, call.Args
			result, err = in.route.Eval(ctx, options)
			in.hasFailed = in.hasFailed || err != nil
			return result.Text, err
		})
		if err != nil {
			return reply{}, result, conn.Wrap(result.Addr, err)
		}
		if r.asOf = sent; !in.hasWitnesses() {
			r.asOf = min(sent, result.Dialled)
		}
		in.learn(r)
		if r.Cluster {
			if err := in.route.ConsiderCluster(ctx); err != nil {
				in.standing = max(in.standing, recorded) // the step has run, whatever err suggests
				return reply{}, result, err
			}
		}
		if r.Outcome != unverified {
			return r, result, nil
		}
		hasEveryReplica := r.Replicas >= max(in.route.Replicas(), 1)
		if err := in.askWitnesses(ctx, result.Addr, proof{}, hasEveryReplica); err != nil {
			return reply{}, result, err
		}
	}
}

func (in *instance) learn(r reply) {
	if r.Epoch != in.epoch {
		if in.epoch != "" {
			in.journal.note("new_server", in.server.String()+" has restarted, or has a new primary", in.attr())
		}
		in.epoch, in.knownReplicas = r.Epoch, 0
	}
	in.replicas, in.knownReplicas = r.Replicas, max(in.knownReplicas, r.Replicas)
	in.isReplicated.Store(r.Replicated)
}

func (in *instance) attr() slog.Attr { return slog.String("server", in.server.String()) }

func (in *instance) verify(ctx context.Context, addr string, timeout, linger time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return in.route.VerifyPrimary(ctx, addr, linger)
}

func (in *instance) isUndisputed(ctx context.Context, result conn.Result, timeout time.Duration) bool {
	if limit, ok := ctx.Deadline(); ok && time.Until(limit) < 2*timeout {
		return false // one silent witness would leave no time to ask the rest
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return in.route.IsUndisputed(ctx, result.Addr, result.Acks)
}

// write runs a step whose answer counts only if newcomers would reach the same
// server (I4).
func (in *instance) write(ctx context.Context, request step, want proof) (reply, error) {
	required := min(in.replicas, 1)
	if want.replicas != nil {
		required = *want.replicas
	}
	if in.standing == confirmed && !in.canFailOver() { // a crowd's handshakes must not keep a busy server busy
		want.maxAge = max(want.maxAge, restAfterDial*in.dialTook)
	}
	sent := clock.Now()
	r, result, err := in.eval(ctx, request, conn.Call{
		Replicas: max(required, in.replicas), AckWait: want.ackWait,
		DialledSince: sent.Add(-want.maxAge), Pursue: in.standing == confirmed,
	})
	if err != nil {
		return reply{}, err
	}

	if result.Dialled >= sent {
		in.dialTook = clock.Since(sent)
	}

	// Any replica that lacks the write may be the one that was promoted.
	everyReplica := max(in.knownReplicas, in.route.Replicas())
	if in.hasWitnesses() && r.Replicated {
		everyReplica = max(everyReplica, 1)
	}
	isEverywhere := result.Acks >= everyReplica
	switch {
	case in.hasWitnesses():
		want.glance = witnessGlance + dialTrips*min(clock.Since(sent), witnessGlance)
		wasVerified := in.standing == confirmed && r.Epoch != "" && r.Epoch == in.countedEpoch
		if !wasVerified || !isEverywhere || !in.isUndisputed(ctx, result, want.glance) {
			err = in.askWitnesses(ctx, result.Addr, want, isEverywhere && everyReplica > 0)
		}
	case isEverywhere:
		r.asOf = sent
	case want.maxAge > freshLink && want.isFinal && r.asOf < sent.Add(-freshLink):
		want.maxAge = 0
		return in.write(ctx, request, want)
	case r.asOf < sent.Add(-max(want.maxAge, freshLink)):
		err = conn.Wrap(result.Addr, errors.New("it takes no new connection, and its replicas do not confirm that it is still the primary"))
	}
	if err != nil {
		return reply{}, err
	}

	if want.replicas == nil && (conn.IsForbidden(result.AckErr) || r.Replicas == 0) {
		required = 0
	}
	if result.Acks < required {
		shortfall := fmt.Errorf("only %d of the %d required replicas acknowledged the lock", result.Acks, required)
		return reply{}, conn.Wrap(result.Addr, cmp.Or(result.AckErr, shortfall))
	}
	return r, nil
}

// askWitnesses lets the replicas stand in for witnesses that cannot be reached.
func (in *instance) askWitnesses(ctx context.Context, addr string, want proof, isEverywhere bool) error {
	switch {
	case isEverywhere:
		if err := in.verify(ctx, addr, cmp.Or(want.glance, witnessGlance), 0); !errors.Is(err, conn.ErrUnverified) {
			return err
		}
		return nil
	case want.isFinal:
		return in.verify(ctx, addr, witnessTimeout, witnessLinger)
	}
	return in.verify(ctx, addr, witnessTimeout, 0)
}

// withPast tells the script what we last knew of the server.
func (in *instance) withPast(request step) step {
	in.hasFailed = in.listener.hasBroken.Swap(false) || in.hasFailed
	request.Epoch, request.Reconnected = in.countedEpoch, in.standing != absent && in.hasFailed
	return request
}

func (in *instance) acquire(ctx context.Context, request step) (reply, error) {
	ctx = conn.WithGate(ctx, in.listener.requested)
	options := conn.Call{DialledSince: clock.Now().Add(-millis(request.Refresh) / 2)}
	for request.MayInquire = !in.marks.hasAsked; ; {
		r, _, err := in.eval(ctx, in.withPast(request), options)
		switch {
		case err != nil:
			if !conn.WasNotSent(err) {
				in.standing = recorded
			}
			return reply{}, err
		case r.Outcome == hidden:
			in.listener.startPolling()
		case r.Outcome == inquiry:
			request.MayInquire = false
			if request.Marks, err = in.findMarks(ctx, r); err != nil {
				return reply{}, err
			}
		case r.Outcome == unheard:
			if err := in.listener.await(ctx); err != nil {
				return reply{}, err
			}
		default:
			in.listener.noteHeard()
			in.marks.hasAsked = true
			in.leaveMarks(ctx)
			in.last, in.standing, in.countedEpoch, in.hasFailed = r.Outcome, absent, r.Epoch, false
			if r.Outcome == granted || r.Outcome == cancelled || request.Wait && (r.Outcome == busy || r.Outcome == settling) {
				in.standing = recorded
			}
			return r, nil
		}
	}
}

// handedOver notes a grant, which may have come as a message and not as an answer.
func (in *instance) handedOver(grant reply) {
	<-in.previous
	in.learn(grant)
	in.last, in.standing = granted, recorded
}

func (in *instance) renew(ctx context.Context, request step, want proof) (reply, error) {
	if in.standing == confirmed {
		request = in.withPast(request)
	} else {
		in.standing = recorded
	}
	sent := clock.Now()
	r, err := in.write(ctx, request, want)
	if conn.IsMigrating(err) && in.standing == confirmed && request.Detach == 0 && in.renewDuringMigration(ctx, request) {
		return reply{Outcome: held, asOf: sent}, nil
	}
	if err != nil {
		return reply{}, err
	}
	if in.last = r.Outcome; r.Outcome == held {
		in.confirm(r)
		if r.Reclaimed {
			in.journal.note("reclaimed", in.server.String()+" had no record of our lease, and has given it back", in.attr())
			if request.Member.Quorum && !in.needsRepair.Swap(true) {
				in.listener.askNow()
			}
		}
	}
	offer(in.listener.renewed, struct{}{})
	if r.Unheard {
		in.listener.noteUnheard()
	} else {
		in.listener.noteHeard()
	}
	in.leaveMarks(ctx)
	return r, nil
}

func (in *instance) confirm(r reply) {
	in.standing, in.countedEpoch, in.hasFailed = confirmed, r.Epoch, false
}

// renewDuringMigration renews one key at a time, which works while their slot moves.
func (in *instance) renewDuringMigration(ctx context.Context, request step) bool {
	request.Name = "extend_key"
	for _, key := range []string{in.keys[0], in.keys[2]} {
		result, err := in.route.Eval(ctx, request.call([]string{key}))
		if r, _ := decodeReply(result.Text); err != nil || r.Outcome != held {
			return false
		}
	}
	owner, err := in.route.Primary(ctx)
	return err == nil && in.verify(ctx, owner, witnessTimeout, 0) == nil
}

// persist repeats a call through an outage.
func persist(ctx context.Context, limit time.Duration, call func() (reply, error)) (reply, error) {
	for started := clock.Now(); ; {
		r, err := call()
		isPassing := errors.Is(err, ErrUnavailable) && !conn.IsTooNew(err)
		if errors.Is(err, conn.ErrFailover) {
			limit = max(limit, settlingGrace)
		}
		if !isPassing || clock.Since(started) > limit || !sleep(ctx, backOff(clock.Since(started), holderBackOff)) {
			return r, err
		}
	}
}
