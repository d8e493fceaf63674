package conn

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Route leads to the primary of one key, and follows it when it moves.
type Route struct {
	server    *Server
	key       string
	links     links
	witnesses witnesses
	turn      int           // of the witnesses; see IsUndisputed
	locating  chan struct{} // holds a token while someone looks for the primary

	staysPlain atomic.Bool // see ConsiderCluster

	mu       sync.Mutex
	topology Topology
	view     view
	isStale  bool
	moved    chan struct{}
}

// Route returns a new route to key.
func (s *Server) Route(key string) *Route {
	return &Route{
		server: s, key: key, topology: s.topology, isStale: true, turn: rand.N(1 << 16),
		links:     links{server: s, timeout: firstTimeout},
		witnesses: witnesses{server: s, idle: map[string]*redis.Client{}},
		locating:  make(chan struct{}, 1), moved: make(chan struct{}),
	}
}

// Close ends the route's connections. No call may be under way.
func (r *Route) Close() {
	r.links.close()
	r.witnesses.close()
}

// Topology returns the topology, as far as it is known.
func (r *Route) Topology() Topology {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.topology
}

// foundCluster notes that a plain URL has turned out to name a Cluster node.
func (r *Route) foundCluster() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topology == Single {
		r.topology, r.isStale = Cluster, true
	}
}

// Primary returns the address of the key's primary.
func (r *Route) Primary(ctx context.Context) (string, error) {
	select { // the subscription and the requests share one search
	case r.locating <- struct{}{}:
		defer func() { <-r.locating }()
	case <-ctx.Done():
		return "", Wrap(r.server.String(), ctx.Err())
	}
	r.mu.Lock()
	known, isStale := r.view, r.isStale
	r.mu.Unlock()
	switch {
	case !isStale:
		return known.primary, nil
	case r.Topology() == Single:
		r.follow(view{primary: r.server.addrs[0]})
		return r.server.addrs[0], nil
	}
	return r.locate(ctx, distinct(slices.Concat(r.server.addrs, known.voters, known.others)))
}

// Leaves returns a channel that is closed once addr is not the primary.
func (r *Route) Leaves(addr string) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if addr == r.view.primary {
		return r.moved
	}
	left := make(chan struct{})
	close(left)
	return left
}

// Invalidate makes the next call ask who the primary is.
func (r *Route) Invalidate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isStale = true
}

func (r *Route) follow(v view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v.primary != r.view.primary {
		close(r.moved)
		r.moved = make(chan struct{})
	}
	if 2*len(v.voters) < len(r.view.voters) { // a minority that is cut off and reset takes itself for all
		v.voters = r.view.voters
	}
	r.view, r.isStale = v, false
}

func (r *Route) voters(ctx context.Context) ([]string, error) {
	_, err := r.Primary(ctx)
	return r.currentView().voters, err
}

func (r *Route) currentView() view {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view
}

// Replicas returns how many replicas the Sentinels or the Cluster know of,
// whether or not the primary can reach them.
func (r *Route) Replicas() int { return r.currentView().replicas }
