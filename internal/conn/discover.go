package conn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// view is what one Sentinel or Cluster node believes.
type view struct {
	primary string   // who owns the key
	voters  []string // who decides that: the Sentinels, or the Cluster's primaries
	others  []string // who else can be asked

	replicas  int    // of the primary, reachable or not
	term      int64  // of a Sentinel's view; the higher one wins in the end
	replacing string // the primary that this Sentinel is failing over, if any

	err error
}

// canvass asks all witnesses at once, so that a hung one delays nothing.
func (r *Route) canvass(ctx context.Context, witnesses []string) <-chan view {
	ctx = context.WithValue(ctx, gateKey{}, nil) // whoever opens the gate may be waiting for this
	views := make(chan view, len(witnesses))
	ask := r.askClusterNode
	if r.server.topology == Sentinel {
		ask = r.askSentinel
	}
	for _, addr := range witnesses {
		go func() {
			v := ask(ctx, addr)
			v.err = Wrap(addr, v.err)
			views <- v
		}()
	}
	return views
}

func (r *Route) askSentinel(ctx context.Context, addr string) view {
	primary := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", r.server.master)
	peers := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", r.server.master)
	master := redis.NewMapStringStringCmd(ctx, "sentinel", "master", r.server.master)
	err := r.witnesses.ask(ctx, addr, primary, peers, master)
	if errors.Is(err, redis.Nil) || err == nil && len(primary.Val()) != 2 {
		err = fmt.Errorf("this Sentinel knows no master named %q", r.server.master)
	}
	if errors.Is(Wrap(addr, err), ErrDenied) {
		err = fmt.Errorf("%w: %w", errSentinel, err)
	}
	if err != nil {
		return view{err: err}
	}
	v := view{primary: net.JoinHostPort(primary.Val()[0], primary.Val()[1]), voters: []string{addr}}
	for _, peer := range peers.Val() {
		v.voters = append(v.voters, net.JoinHostPort(peer["ip"], peer["port"]))
	}
	facts := master.Val()
	v.replicas, _ = strconv.Atoi(facts["num-slaves"])
	v.term, _ = strconv.ParseInt(facts["config-epoch"], 10, 64)
	if strings.Contains(facts["flags"], "failover_in_progress") {
		v.replacing = net.JoinHostPort(facts["ip"], facts["port"])
	}
	return v
}

func (r *Route) askClusterNode(ctx context.Context, addr string) view {
	slots := redis.NewClusterSlotsCmd(ctx, "cluster", "slots")
	err := r.witnesses.ask(ctx, addr, slots)
	v, slot := view{err: err}, Slot(r.key)
	for _, owned := range slots.Val() {
		for i, node := range owned.Nodes {
			announced := completeAddr(node.Addr, addr)
			if i > 0 {
				v.others = append(v.others, announced)
				continue
			}
			v.voters = append(v.voters, announced)
			if owned.Start <= slot && slot <= owned.End {
				v.primary, v.replicas = announced, len(owned.Nodes)-1
			}
		}
	}
	if err == nil && v.primary == "" {
		v.err = fmt.Errorf("no node of the Cluster serves slot %d", slot)
	}
	v.voters, v.others = distinct(v.voters), distinct(v.others)
	return v
}

// completeAddr fills in a host that a Cluster node left out, meaning its own.
func completeAddr(announced, source string) string {
	if port, ok := strings.CutPrefix(announced, ":"); ok && !strings.Contains(port, ":") {
		host, _, _ := net.SplitHostPort(source)
		return net.JoinHostPort(host, port)
	}
	return announced
}

func distinct(addrs []string) []string { return slices.Compact(slices.Sorted(slices.Values(addrs))) }

// locate follows the first witness to answer. If that one is out of date, the
// node that it names redirects us, refuses to write, or fails VerifyPrimary.
func (r *Route) locate(ctx context.Context, witnesses []string) (string, error) {
	views := r.canvass(ctx, witnesses)
	var err error
	for range witnesses {
		v := <-views
		if v.err == nil {
			r.follow(v)
			return v.primary, nil
		}
		if !errors.Is(err, ErrDenied) {
			err = v.err
		}
	}
	return "", err
}

// pursue replaces *addr, a replica, with the primary that it copies.
func (r *Route) pursue(ctx context.Context, addr *string) bool {
	if r.Topology() != Single || r.server.network != "tcp" {
		return false
	}
	info := r.server.replicationOf(ctx, *addr)
	if info["master_link_status"] != "up" {
		return false
	}
	*addr = net.JoinHostPort(info["master_host"], info["master_port"])
	return true
}

// Primaries returns the address of every node that holds keys.
func (r *Route) Primaries(ctx context.Context) ([]string, error) {
	addr, err := r.Primary(ctx)
	if err != nil {
		return nil, err
	}
	if r.Topology() == Single {
		switch v := r.askClusterNode(ctx, addr); {
		case v.err == nil && len(v.voters) > 1:
			r.foundCluster()
		case v.err == nil:
			err = r.ConsiderCluster(ctx)
		case isTimeout(v.err):
			return nil, Wrap(addr, v.err)
		}
	}
	if r.Topology() == Cluster {
		return r.voters(ctx)
	}
	return []string{addr}, err
}

// FailoverTime estimates how long the key has no primary after a crash: the
// time to notice it, and then an election.
func (r *Route) FailoverTime(ctx context.Context) (time.Duration, error) {
	const election = 3 * time.Second
	voters, err := r.voters(ctx)
	if err != nil {
		return 0, err
	}
	if r.Topology() == Sentinel {
		master := redis.NewMapStringStringCmd(ctx, "sentinel", "master", r.server.master)
		err := r.witnesses.ask(ctx, voters[0], master)
		downAfter, _ := time.ParseDuration(master.Val()["down-after-milliseconds"] + "ms")
		return downAfter + election, Wrap(voters[0], err)
	}
	config, err := r.server.Node(voters[0]).ConfigGet(ctx, "cluster-node-timeout").Result()
	timeout, _ := time.ParseDuration(config["cluster-node-timeout"] + "ms")
	return timeout*3/2 + election, Wrap(voters[0], err) // word of a failure takes half a timeout to spread
}
