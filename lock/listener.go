package lock

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock-run/redlock-run/internal/conn"
)

// listener keeps one subscription on the key's primary. It carries hand-overs
// and calls to look now, and shows the server that we are alive.
type listener struct {
	server  *conn.Server
	route   *conn.Route
	channel string
	notices chan<- string

	requested  chan struct{} // closed once the first SUBSCRIBE is on its way
	subscribed chan struct{} // signalled by each answer to a SUBSCRIBE
	stale      chan struct{} // asks for a new subscription

	isLive    atomic.Bool
	isDeaf    atomic.Bool // channels are forbidden, or the script cannot see ours
	isHolding atomic.Bool
	hasBroken atomic.Bool
}

func listen(ctx context.Context, s *seat, channel string, notices chan<- string) *listener {
	l := &listener{
		server: s.server, route: s.route, channel: channel, notices: notices,
		requested: make(chan struct{}), subscribed: make(chan struct{}, 1), stale: make(chan struct{}, 1),
	}
	go l.run(ctx)
	return l
}

// run keeps a doubtful subscription until its successor is in place, since the
// server may still be counting on it.
func (l *listener) run(ctx context.Context) {
	closePrevious := func() error { return nil }
	defer func() { _ = closePrevious() }()
	markRequested := sync.OnceFunc(func() { close(l.requested) })

	for isFirst := true; ctx.Err() == nil; isFirst = false {
		sub, addr, err := l.subscribe(ctx, markRequested)
		if conn.IsForbidden(err) {
			l.isDeaf.Store(true)
			offer(l.subscribed, struct{}{})
			return
		}
		if err != nil {
			l.route.Doubt()
			sleep(ctx, l.reconnectDelay())
			continue
		}
		_ = closePrevious()
		closePrevious = sub.Close
		offer(l.subscribed, struct{}{})
		if !isFirst {
			l.lookNow() // we may have missed a message
		}

		l.isLive.Store(true)
		isBroken := l.watch(ctx, sub, addr)
		l.isLive.Store(false)
		if isBroken {
			l.hasBroken.Store(true)
			l.route.Doubt()
			l.lookNow()
			sleep(ctx, time.Millisecond) // never spin on a link that breaks at once
		}
	}
}

func (l *listener) reconnectDelay() time.Duration {
	if l.isHolding.Load() {
		return holderReconnect
	}
	return waiterReconnect
}

func (l *listener) subscribe(ctx context.Context, markRequested func()) (*redis.PubSub, string, error) {
	defer markRequested()
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	addr, err := l.route.Primary(ctx)
	if err != nil {
		return nil, "", err
	}
	started := time.Now()
	sub := l.server.Node(addr).Subscribe(ctx)
	if err = sub.Subscribe(ctx, l.channel); err == nil {
		time.AfterFunc(headStart(time.Since(started)), markRequested)
		_, err = sub.Receive(ctx)
	}
	if err != nil {
		_ = sub.Close()
	}
	return sub, addr, err
}

// watch returns when the subscription must be replaced, and whether it broke.
func (l *listener) watch(ctx context.Context, sub *redis.PubSub, addr string) bool {
	var awaitsPong atomic.Bool
	broken := make(chan struct{})
	go func() {
		defer close(broken)
		l.relay(sub, &awaitsPong)
	}()

	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	moved := l.route.Leaves(addr)
	for {
		select {
		case <-ping.C:
			// A host that reboots closes no connection; only traffic finds out.
			if l.isHolding.Load() && (awaitsPong.Swap(true) || sub.Ping(ctx) != nil) {
				return true
			}
		case <-broken:
			return true
		case <-l.stale:
			return false
		case <-moved:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (l *listener) relay(sub *redis.PubSub, awaitsPong *atomic.Bool) {
	// With a live context, go-redis would dial the same address again before it
	// reported a broken connection. Reading ignores cancellation.
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		received, err := sub.Receive(ctx)
		if _, isReply := errors.AsType[redis.Error](err); err != nil && !isReply {
			return
		}
		awaitsPong.Store(false)
		if message, ok := received.(*redis.Message); ok {
			offer(l.notices, message.Payload)
		}
	}
}

func (l *listener) lookNow() { offer(l.notices, "") }

// distrust replaces a subscription that the script could not see.
func (l *listener) distrust() {
	if l.isLive.Load() {
		offer(l.stale, struct{}{})
	}
}

// await returns once there is a subscription that the script has not yet denied seeing.
func (l *listener) await(ctx context.Context) error {
	if len(l.subscribed) == 0 {
		l.distrust()
	}
	select {
	case <-l.subscribed:
		return nil
	case <-ctx.Done():
		return conn.Wrap(l.server.String(), ctx.Err())
	}
}

// offer sends without blocking.
func offer[T comparable](ch chan<- T, value T) {
	select {
	case ch <- value:
	default:
	}
}
