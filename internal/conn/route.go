package conn

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Route leads to the primary of one key, and follows it when it moves.
type Route struct {
	server *Server
	key    string

	mu       sync.Mutex
	topology Topology
	view     view
	inDoubt  bool
	moved    chan struct{}
}

// Route returns a new route to key.
func (s *Server) Route(key string) *Route {
	return &Route{server: s, key: key, topology: s.topology, inDoubt: true, moved: make(chan struct{})}
}

// Topology returns the topology, as far as it is known.
func (r *Route) Topology() Topology {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.topology
}

// FoundCluster notes that a plain URL has turned out to name a Cluster node.
func (r *Route) FoundCluster() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topology == Single {
		r.topology, r.inDoubt = Cluster, true
	}
}

// Primary returns the address of the key's primary.
func (r *Route) Primary(ctx context.Context) (string, error) {
	r.mu.Lock()
	known, inDoubt := r.view, r.inDoubt
	r.mu.Unlock()
	switch {
	case !inDoubt:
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

// Doubt makes the next call ask who the primary is.
func (r *Route) Doubt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inDoubt = true
}

func (r *Route) follow(v view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v.primary != r.view.primary {
		close(r.moved)
		r.moved = make(chan struct{})
	}
	r.view, r.inDoubt = v, false
}

func (r *Route) voters(ctx context.Context) ([]string, error) {
	_, err := r.Primary(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view.voters, err
}

// Call is one run of a script.
type Call struct {
	Script     Script
	Keys, Args []string
	// Replicas is how many replicas to wait for, for AckWait at most.
	Replicas int
	AckWait  time.Duration
	// Pursue follows a plain URL's server, if it has become a replica, to its primary.
	Pursue bool
}

// Result is the answer to a Call.
type Result struct {
	Text   string
	Addr   string // who answered
	Acks   int
	AckErr error // why WAIT failed
}

// Command returns the call as a command, by hash or with its source.
func (c Call) Command(ctx context.Context, withSource bool) *redis.StringCmd {
	args := []any{"evalsha", c.Script.hash, len(c.Keys)}
	if withSource {
		args[0], args[1] = "eval", c.Script.Source()
	}
	for _, arg := range slices.Concat(c.Keys, c.Args) {
		args = append(args, arg)
	}
	return redis.NewStringCmd(ctx, args...)
}

// Eval runs a script on the key's primary.
func (r *Route) Eval(ctx context.Context, call Call) (Result, error) {
	const maxDetours = 5
	addr, err := r.Primary(ctx)
	if err != nil {
		return Result{}, err
	}
	var withSource, asking bool
	for detours := 0; ; detours++ {
		result, err := r.evalAt(ctx, addr, call, withSource, asking)
		if err == nil {
			return result, nil
		}
		movedTo, isMoved := redis.IsMovedError(err)
		askAt, isAsk := redis.IsAskError(err)
		switch {
		case detours == maxDetours:
			return Result{}, Wrap(addr, err)
		case mentions(err, "NOSCRIPT"):
			withSource = true
		case isAsk:
			r.FoundCluster()
			addr, asking = completeAddr(askAt, addr), true
		case isMoved:
			r.FoundCluster()
			if addr, err = r.locate(ctx, []string{completeAddr(movedTo, addr)}); err != nil {
				r.Doubt()
				return Result{}, err
			}
			asking = false
		case call.Pursue && mentions(err, "READONLY") && r.pursue(ctx, &addr):
		default:
			r.Doubt()
			return Result{}, Wrap(addr, err)
		}
	}
}

// evalAt uses one pipeline, since ASKING and WAIT apply only to their own connection.
func (r *Route) evalAt(ctx context.Context, addr string, call Call, withSource, asking bool) (Result, error) {
	eval := call.Command(ctx, withSource)
	wait := redis.NewIntCmd(ctx, "wait", call.Replicas, max(call.AckWait.Milliseconds(), 1)) // 0 is for ever
	cmds := []redis.Cmder{eval}
	if asking {
		cmds = []redis.Cmder{redis.NewStatusCmd(ctx, "asking"), eval}
	}
	if call.Replicas > 0 {
		cmds = append(cmds, wait)
	}
	if err := pipeline(ctx, r.server.Node(addr), cmds...); err != nil && eval.Val() == "" {
		return Result{}, err
	}
	return Result{Text: eval.Val(), Addr: addr, Acks: int(wait.Val()), AckErr: Wrap(addr, wait.Err())}, nil
}

// pipeline returns the first error among the commands.
func pipeline(ctx context.Context, client *redis.Client, cmds ...redis.Cmder) error {
	_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.BatchProcess(ctx, cmds...) })
	return err
}
