package lock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/conn"
)

// maxUnheard is how often in a row the script may miss a subscription before we
// conclude that a proxy hides it.
const maxUnheard = 4

// listener keeps one subscription on the key's primary. It carries hand-overs
// and calls to ask again, and shows the server that we are alive.
type listener struct {
	instance *instance
	channels []string
	notices  chan<- string

	requested  chan struct{} // closed once the first SUBSCRIBE is on its way
	subscribed chan struct{} // signalled by each answer to a SUBSCRIBE
	renewed    chan struct{} // signalled by each answer to a renewal
	stale      chan struct{} // asks for a new subscription
	misses     int           // in a row, by the script; only the instance's calls touch it

	isLive    atomic.Bool
	isPolling atomic.Bool // channels are forbidden, or the script cannot see ours
	isHolding atomic.Bool
	hasBroken atomic.Bool
}

// subscription is one connection of a listener.
type subscription struct {
	*redis.PubSub
	addr       string
	awaitsPong atomic.Bool
	patience   time.Duration // for a pong
	closed     chan struct{}
}

// ending is why a subscription must be replaced.
type ending int

const (
	outdated ending = iota // the primary is elsewhere, or the script cannot see it
	silent                 // a ping went unanswered
	broken
)

func listen(ctx context.Context, in *instance, channels []string, notices chan<- string) *listener {
	l := &listener{
		instance: in, channels: channels, notices: notices,
		requested: make(chan struct{}), subscribed: make(chan struct{}, 1), stale: make(chan struct{}, 1),
		renewed: make(chan struct{}, 1),
	}
	go l.run(ctx)
	return l
}

// run keeps a doubtful subscription until its successor is in place, since the
// server may still be counting on it.
func (l *listener) run(ctx context.Context) {
	in := l.instance
	markRequested := sync.OnceFunc(func() { close(l.requested) })
	var current *subscription
	defer func() { current.close() }()

	for why, down, isFirst := broken, clock.Now(), true; ctx.Err() == nil; isFirst = false {
		next, err := l.subscribe(ctx, markRequested)
		switch {
		case conn.IsForbidden(err):
			l.startPolling()
			offer(l.subscribed, struct{}{})
			return
		case err == nil:
			current.close()
			current = next
			l.isLive.Store(true) // or a miss that comes at once would wait for a successor in vain
			offer(l.subscribed, struct{}{})
			if !isFirst {
				in.journal.note("reconnected", "connected to "+in.server.String()+" again", in.attr())
				l.askNow() // we may have missed a message
			}
		case why != silent || current.awaitsPong.Load(): // else the old one has answered after all
			in.route.Invalidate()
			sleep(ctx, backOff(clock.Since(down), l.longestBackOff()))
			continue
		}

		if why, down = l.watch(ctx, current), clock.Now(); why != outdated {
			in.journal.note("disconnected", "lost touch with "+in.server.String(), in.attr())
			l.hasBroken.Store(true)
			in.route.Invalidate()
			l.followRenewal(ctx)
			sleep(ctx, time.Millisecond) // never spin on a link that breaks at once
		}
	}
}

// followRenewal asks for a renewal. Under TLS it lets that go first: our handshake can
// then resume its session, which halves the signatures that a restart costs the server.
func (l *listener) followRenewal(ctx context.Context) {
	select {
	case <-l.renewed:
	default:
	}
	l.askNow()
	if server := l.instance.server; server.HasTLS() && l.isHolding.Load() {
		select {
		case <-l.renewed:
		case <-time.After(2 * server.ConnectTimeout()):
		case <-ctx.Done():
		}
	}
}

func (s *subscription) close() {
	if s != nil {
		_ = s.Close()
	}
}

func (l *listener) longestBackOff() time.Duration {
	if l.isHolding.Load() {
		return holderBackOff
	}
	return waiterBackOff
}

func (l *listener) subscribe(ctx context.Context, markRequested func()) (*subscription, error) {
	defer markRequested()
	ctx, cancel := context.WithTimeout(ctx, l.instance.server.ConnectTimeout())
	defer cancel()
	addr, err := l.instance.route.Primary(ctx)
	if err != nil {
		return nil, err
	}
	started := time.Now()
	sub := &subscription{PubSub: l.instance.server.Node(addr).Subscribe(ctx), addr: addr, closed: make(chan struct{})}
	if err = sub.Subscribe(ctx, l.channels...); err == nil {
		time.AfterFunc(headStart(time.Since(started)), markRequested)
		err = l.instance.server.AwaitSubscribed(ctx, addr, sub.PubSub, l.channels[1])
	}
	if err != nil {
		sub.close()
		return nil, err
	}
	// A server that is slow to take a connection is busy, and a crowd that gave up on it would keep it so.
	sub.patience = max(pingInterval/2, 2*time.Since(started))
	go l.relay(sub)
	return sub, nil
}

// watch returns when the subscription must be replaced.
func (l *listener) watch(ctx context.Context, sub *subscription) ending {
	l.isLive.Store(true)
	defer l.isLive.Store(false)
	moved := l.instance.route.Leaves(sub.addr)
	for pinged := Instant(0); ; {
		select {
		case <-time.After(clock.Step(clock.Never)):
			if !l.isHolding.Load() {
				continue
			}
			if !sub.awaitsPong.Swap(true) {
				pinged = clock.Now()
			}
			// A host that reboots closes no connection; only traffic finds out.
			if clock.Since(pinged) > sub.patience || sub.Ping(ctx) != nil {
				return silent
			}
		case <-sub.closed:
			return broken
		case <-l.stale:
			return outdated
		case <-moved:
			return outdated
		case <-ctx.Done():
			return outdated
		}
	}
}

func (l *listener) relay(sub *subscription) {
	defer close(sub.closed)
	// With a live context, go-redis would dial the same address again before it
	// reported a broken connection. Reading ignores cancellation.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		message, err := conn.Receive(ctx, sub.PubSub)
		if err != nil && !conn.IsReply(err) {
			return
		}
		sub.awaitsPong.Store(false)
		if message != nil {
			offer(l.notices, message.Payload)
		}
	}
}

func (l *listener) askNow() { offer(l.notices, "") }

func (l *listener) startPolling() {
	if in := l.instance; !l.isPolling.Swap(true) {
		in.journal.note("polling", "polling "+in.server.String()+", which forbids or hides subscriptions", in.attr())
	}
}

func (l *listener) noteHeard() { l.misses = 0 }

// noteUnheard replaces a subscription that the script could not see.
func (l *listener) noteUnheard() {
	if !l.isLive.Load() {
		return
	}
	if l.misses++; l.misses < maxUnheard {
		offer(l.stale, struct{}{})
	} else {
		l.startPolling()
	}
}

// await returns once there is a subscription that the script has not yet denied
// seeing, or we have given up on one.
func (l *listener) await(ctx context.Context) error {
	if len(l.subscribed) == 0 {
		l.noteUnheard()
	}
	if l.isPolling.Load() {
		return nil
	}
	select {
	case <-l.subscribed:
		return nil
	case <-ctx.Done():
		return conn.Wrap(l.instance.server.String(), ctx.Err())
	}
}

// offer sends without blocking.
func offer[T comparable](ch chan<- T, value T) {
	select {
	case ch <- value:
	default:
	}
}
