package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redlock-run/redlock-run/internal/conn"
)

// seat is one server's part in one lock. A quorum has several.
// Its panel makes one call on it at a time.
type seat struct {
	server   *conn.Server
	route    *conn.Route
	keys     []string
	listener *listener // nil unless we hold or wait

	previous chan struct{} // closed when the latest call has ended
	isAiling atomic.Bool   // its last answer was an error, or is overdue

	patience   time.Duration
	replicas   int     // online, at the last answer
	epoch      string  // of the server that last confirmed our lease
	hasCounted bool    // it has confirmed our lease
	hasFailed  bool    // since then
	last       outcome // of the last acquire or renew that was answered
	hasRecord  bool    // the server may know of us
}

// acks says how many replicas must have a write. Without a number, it is one
// if any is online and WAIT is allowed.
type acks struct {
	count *int
	wait  time.Duration
}

func noAcks(wait time.Duration) acks { return acks{count: new(0), wait: wait} }

func (s *seat) primaryMoves() bool { return s.route.Topology() != conn.Single }

func (s *seat) isDeaf() bool { return s.listener.isDeaf.Load() }

func (s *seat) call(request step) conn.Call {
	request.DB = s.server.DB()
	if request.Member != nil {
		me := *request.Member
		me.Deaf = s.isDeaf()
		request.Member = &me
	}
	return request.call(s.keys)
}

func (s *seat) eval(ctx context.Context, call conn.Call) (reply, conn.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	started := time.Now()
	result, err := s.route.Eval(ctx, call)
	if took := time.Since(started); took >= s.patience {
		s.patience *= 2
	} else if err == nil && took < firstPatience/2 {
		s.patience = firstPatience
	}
	if err != nil {
		s.hasFailed = true
		return reply{}, result, err
	}
	r, err := decodeReply(result.Text)
	s.learn(r)
	return r, result, conn.Wrap(result.Addr, err)
}

func (s *seat) learn(r reply) {
	s.replicas = r.Replicas
	if r.Cluster {
		s.route.FoundCluster()
	}
}

// write runs a step whose answer counts only if it comes from the true primary.
func (s *seat) write(ctx context.Context, request step, want acks) (reply, error) {
	call := s.call(request)
	required := min(s.replicas, 1)
	if want.count != nil {
		required = *want.count
	}
	call.Replicas, call.AckWait, call.Pursue = required, want.wait, s.hasCounted
	if s.primaryMoves() {
		call.Replicas = max(required, s.replicas)
	}

	r, result, err := s.eval(ctx, call)
	if err != nil {
		return reply{}, err
	}
	if want.count == nil && (conn.IsForbidden(result.AckErr) || r.Replicas == 0) {
		required = 0
	}
	// Any replica that lacks the write may be the one that was promoted.
	if s.primaryMoves() && result.Acks < max(r.Replicas, 1) {
		ctx, cancel := context.WithTimeout(ctx, s.patience)
		defer cancel()
		if err := s.route.Vouch(ctx, result.Addr); err != nil {
			return reply{}, err
		}
	}
	if result.Acks < required {
		shortfall := fmt.Errorf("only %d of the %d required replicas acknowledged the lock", result.Acks, required)
		return reply{}, conn.Wrap(result.Addr, cmp.Or(result.AckErr, shortfall))
	}
	return r, nil
}

func (s *seat) acquire(ctx context.Context, request step) (reply, error) {
	const maxUnheard = 4 // then a proxy must be hiding subscriptions from scripts
	ctx = conn.WithGate(ctx, s.listener.requested)
	for misses := 1; ; misses++ {
		r, _, err := s.eval(ctx, s.call(request))
		if err != nil {
			s.hasRecord = s.hasRecord || !conn.WasNotSent(err)
			return reply{}, err
		}
		if r.Outcome != unheard {
			s.last = r.Outcome
			s.hasRecord = r.Outcome == granted || request.Wait && (r.Outcome == busy || r.Outcome == settling)
			return r, nil
		}
		if misses == maxUnheard {
			s.listener.isDeaf.Store(true)
		} else if err := s.listener.await(ctx); err != nil {
			return reply{}, err
		}
	}
}

// handedOver notes a grant, which may have come as a message and not as an answer.
func (s *seat) handedOver(grant reply) {
	<-s.previous
	s.learn(grant)
	s.last, s.hasRecord = granted, true
}

func (s *seat) renew(ctx context.Context, request step, want acks) (reply, error) {
	s.hasRecord = true
	s.hasFailed = s.listener.hasBroken.Swap(false) || s.hasFailed
	request.Epoch, request.Reconnected = s.epoch, s.hasCounted && s.hasFailed
	r, err := s.write(ctx, request, want)
	if conn.IsMigrating(err) && s.hasCounted && request.Detach == 0 && s.keep(ctx, *request.Member) {
		return reply{Outcome: held}, nil
	}
	if err != nil {
		return reply{}, err
	}
	s.last = r.Outcome
	if r.Outcome == held {
		s.counted(r)
	}
	if r.Unheard {
		s.listener.distrust()
	}
	return r, nil
}

// counted gives us the right to take the lock back if this server forgets it.
func (s *seat) counted(r reply) {
	s.epoch, s.hasCounted, s.hasFailed = r.Epoch, true, false
}

// keep renews one key at a time, which works while their slot migrates.
func (s *seat) keep(ctx context.Context, me member) bool {
	extend := func(key, name string) bool {
		call := conn.Call{Script: keepScript(), Keys: []string{key}, Args: []string{name, strconv.FormatInt(me.TTL, 10)}}
		result, err := s.route.Eval(ctx, call)
		return err == nil && outcome(result.Text) == held
	}
	if !extend(s.keys[0], me.keyValue()) || !extend(s.keys[2], me.ID) {
		return false
	}
	owner, err := s.route.Primary(ctx)
	return err == nil && s.route.Vouch(ctx, owner) == nil
}

// persist repeats a call through a short outage.
func persist(ctx context.Context, limit time.Duration, call func() (reply, error)) (reply, error) {
	for started := time.Now(); ; {
		r, err := call()
		if !errors.Is(err, ErrUnavailable) || time.Since(started) > limit || !sleep(ctx, retryDelay) {
			return r, err
		}
	}
}
