package conn

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// An answer is first given a second, then longer, so that neither a dead link
// nor a slow one costs a lease.
const (
	firstTimeout   = time.Second
	longestTimeout = 4 * time.Second
)

// link is one connection. Whoever stops waiting for an answer leaves it open,
// since a server that is slow, or full, may not grant another.
type link struct {
	addr   string
	client *redis.Client
	dialer *dialer
	done   chan struct{} // closed when the latest exchange has ended
}

func (l *link) dialled() clock.Instant { return clock.Instant(l.dialer.started.Load()) }

func (l *link) isBusy() bool {
	select {
	case <-l.done:
		return false
	default:
		return true
	}
}

// exchange sends commands, which must not be read if it times out. It ignores
// cancellation, so that the caller's next request does not overtake this one.
func (l *link) exchange(ctx context.Context, timeout time.Duration, cmds []redis.Cmder) (isAnswered bool, err error) {
	started, result, done := clock.Now(), make(chan error, 1), make(chan struct{})
	l.done = done
	go func() {
		err := pipeline(context.WithoutCancel(ctx), l.client, cmds...)
		close(done)
		result <- err
	}()

	limit := clock.Never
	if deadline, ok := ctx.Deadline(); ok {
		limit = started.Add(time.Until(deadline))
	}
	for giveUp := min(started.Add(timeout), limit); !giveUp.Passed(); {
		select {
		case err := <-result:
			return true, err
		case <-time.After(clock.Until(giveUp)):
		}
		if connected := clock.Instant(l.dialer.connected.Load()); l.dialer.tlsConfig != nil && connected > started {
			giveUp = min(connected.Add(handshakeTimeout), limit)
		}
	}
	return false, os.ErrDeadlineExceeded
}

// links has a route's standing connection, which it keeps until a newer one has answered.
type links struct {
	server       *Server
	standing     *link
	timeout      time.Duration
	redialFailed bool // in the last call, which had no time left for the standing link

	hasWaited   bool  // WAIT has been answered
	waitRefusal error // or it has been hung up on, and is no longer sent
}

func (ls *links) open(addr string) *link {
	s, d := ls.server, ls.server.dialerFor(addr)
	return &link{addr: addr, dialer: d, client: s.newClient(addr, s.db, s.login, d)}
}

func (ls *links) close() {
	if ls.standing != nil {
		_ = ls.standing.client.Close() // nothing is left to flush
		ls.standing = nil
	}
}

// send prefers a connection that was dialled at or after since. If no new one
// can be had, as at maxclients or after a change of password, it uses the old one.
func (ls *links) send(ctx context.Context, addr string, since clock.Instant, m message) (Result, error) {
	old, redialFailed := ls.standing, ls.redialFailed
	ls.redialFailed = false
	switch {
	case old == nil:
		ls.standing = ls.open(addr)
		return ls.sendOnStanding(ctx, m)
	case old.addr == addr && !old.isBusy() && (old.dialled() >= since || redialFailed):
		return ls.sendOnStanding(ctx, m)
	}

	fresh := ls.open(addr)
	result, err := ls.sendOn(ctx, fresh, m)
	if isServed(err) {
		ls.close()
		ls.standing = fresh
		return result, err
	}
	_ = fresh.client.Close()
	if ls.redialFailed = isTimeout(err); ls.redialFailed || old.addr != addr || old.isBusy() {
		return Result{}, err
	}
	return ls.sendOnStanding(ctx, m)
}

func (ls *links) sendOnStanding(ctx context.Context, m message) (Result, error) {
	result, err := ls.sendOn(ctx, ls.standing, m)
	if err != nil && !IsReply(err) && !ls.standing.isBusy() {
		ls.close()
	}
	return result, err
}

func (ls *links) sendOn(ctx context.Context, l *link, m message) (Result, error) {
	eval := m.Command(ctx, m.withSource)
	wait := redis.NewIntCmd(ctx, "wait", m.Replicas, max(m.AckWait.Milliseconds(), 1)) // 0 is for ever
	// One pipeline, since ASKING and WAIT apply only to their own connection.
	cmds, timeout := []redis.Cmder{eval}, ls.timeout
	if m.asking {
		cmds = []redis.Cmder{redis.NewStatusCmd(ctx, "asking"), eval}
	}
	waits := m.Replicas > 0 && ls.waitRefusal == nil
	if waits {
		cmds, timeout = append(cmds, wait), timeout+m.AckWait
	}

	started := time.Now()
	isAnswered, err := l.exchange(ctx, timeout, cmds)
	if took := time.Since(started); took >= timeout {
		ls.timeout = min(2*ls.timeout, longestTimeout)
	} else if err == nil && took < firstTimeout/2 {
		ls.timeout = firstTimeout
	}
	if waits && !ls.hasWaited {
		ls.hasWaited = err == nil
		if cause := ls.server.explainHangUp(ctx, l.addr, wait, err); isHangUp(err) && IsForbidden(cause) {
			ls.waitRefusal = cause
			return ls.sendOn(ctx, l, m)
		}
	}
	if !isAnswered || err != nil && eval.Val() == "" {
		return Result{}, err
	}
	return Result{
		Text: eval.Val(), Addr: l.addr, Dialled: l.dialled(),
		Acks: int(wait.Val()), AckErr: Wrap(l.addr, cmp.Or(ls.waitRefusal, wait.Err())),
	}, nil
}

// isServed reports whether the server took the connection, whatever it said to the request.
func isServed(err error) bool {
	return err == nil || IsReply(err) && !redis.IsMaxClientsError(err) && !errors.Is(Wrap("", err), ErrDenied)
}

// pipeline returns the first error among the commands.
func pipeline(ctx context.Context, client *redis.Client, cmds ...redis.Cmder) error {
	_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, cmds...) })
	return err
}
