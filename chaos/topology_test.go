//go:build linux

package chaos

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// topology is a way to deploy Redis, and what can be done to it.
type topology struct {
	name   string
	start  func(*testing.T) []*shard
	modes  []mode
	faults []fault
}

// Sentinel and Cluster announce real addresses, so no proxy can stand before them.
var (
	single     = topology{"single", independent(1), allModes, slices.Concat(commonFaults, linkFaults)}
	quorum     = topology{"quorum", independent(3), quorumModes, single.faults}
	sentinel   = topology{"sentinel", startSentinel, allModes, slices.Concat(commonFaults, failoverFaults)}
	cluster    = topology{"cluster", startCluster, allModes, sentinel.faults}
	topologies = []topology{single, quorum, sentinel, cluster}
)

const (
	hosts     = 3 // each has links of its own
	downAfter = time.Second
)

// shard is one copy of the locks: a server, or a primary and its replica.
type shard struct {
	gate
	t     *testing.T
	links []*testkit.Proxy // by host
	url   string           // if it has no links

	primary atomic.Pointer[testkit.Server] // as of the last healing
	repair  sync.Mutex                     // held from a fault of a server until it has healed
	*pair                                  // nil for a lone server
}

// pair is two nodes, and those who decide which is the primary.
type pair struct {
	nodes    [2]*testkit.Server
	arbiters []*testkit.Server
	names    func(arbiter, node *testkit.Server) bool // as a healthy primary
	promote  func(replica *testkit.Server) error      // at once, however stale
	demote   func(node, primary *testkit.Server)      // sooner than the arbiters would
}

func (s *shard) urlFrom(host int) string {
	if s.links == nil {
		return s.url
	}
	return "redis://" + s.links[host].Addr
}

func independent(count int) func(*testing.T) []*shard {
	return func(t *testing.T) []*shard {
		var shards []*shard
		for _, server := range testkit.StartQuorum(t, count) {
			s := &shard{t: t}
			s.primary.Store(server)
			for range hosts {
				s.links = append(s.links, testkit.StartProxy(t, server.Addr))
			}
			shards = append(shards, s)
		}
		return shards
	}
}

func startSentinel(t *testing.T) []*shard {
	group := testkit.StartSentinels(t, downAfter)
	return replicated(t, group.URL(), &pair{
		nodes:    [2]*testkit.Server(group.Nodes),
		arbiters: group.Sentinels,
		names: func(arbiter, node *testkit.Server) bool {
			view, _ := arbiter.Try("sentinel", "master", testkit.MasterName)
			return strings.Contains(view, " port "+strconv.Itoa(node.Port)+" ") && strings.Contains(view, " flags master ")
		},
		promote: func(*testkit.Server) error {
			_, err := group.Sentinels[0].Try("sentinel", "failover", testkit.MasterName)
			return err
		},
		demote: func(node, primary *testkit.Server) {
			_, _ = node.Try("replicaof", "127.0.0.1", strconv.Itoa(primary.Port)) // healing repeats it
		},
	})
}

func startCluster(t *testing.T) []*shard {
	group := testkit.StartCluster(t, downAfter, true)
	primary, replica := group.Owner(tag)
	slot := int(primary.Client.ClusterKeySlot(t.Context(), tag).Val())
	return replicated(t, group.URL(), &pair{
		nodes:    [2]*testkit.Server{primary, replica},
		arbiters: slices.DeleteFunc(slices.Clone(group.Nodes), func(n *testkit.Server) bool { return n == primary || n == replica }),
		names: func(arbiter, node *testkit.Server) bool {
			for _, r := range arbiter.Client.ClusterSlots(context.Background()).Val() {
				if r.Start <= slot && slot <= r.End && r.Nodes[0].Addr == node.Addr {
					state, _ := arbiter.Try("cluster", "info")
					return strings.Contains(state, "cluster_state:ok") && strings.Contains(state, "cluster_slots_pfail:0")
				}
			}
			return false
		},
		promote: func(replica *testkit.Server) error {
			_, err := replica.Try("cluster", "failover", "takeover")
			return err
		},
		demote: func(_, _ *testkit.Server) {}, // gossip is quick enough
	})
}

func replicated(t *testing.T, url string, p *pair) []*shard {
	s := &shard{t: t, url: url, pair: p}
	s.heal()
	return []*shard{s}
}

// heal returns once there is one primary, and its replica is in step.
func (s *shard) heal() {
	if s.pair == nil {
		return
	}
	s.await("the shard to heal", func() bool {
		at := slices.IndexFunc(s.nodes[:], s.isElected)
		if at < 0 {
			return false
		}
		primary, replica := s.nodes[at], s.nodes[1-at]
		s.primary.Store(primary)
		if replica.Info("role") == "master" {
			s.demote(replica, primary)
		}
		return replica.Info("master_link_status") == "up" && strings.Contains(primary.Info("slave0"), "state=online")
	})
}

func (p *pair) isElected(node *testkit.Server) bool {
	dissents := func(arbiter *testkit.Server) bool { return !p.names(arbiter, node) }
	return !slices.ContainsFunc(p.arbiters, dissents) && node.Info("role") == "master"
}

func (s *shard) replica() *testkit.Server {
	return s.nodes[1-slices.Index(s.nodes[:], s.primary.Load())]
}

// awaitPromotion returns once the replica has taken over.
func (s *shard) awaitPromotion() {
	s.await("the replica to take over", func() bool { return s.isElected(s.replica()) })
}

// await polls gently, since each look asks several servers.
func (s *shard) await(what string, holds func() bool) {
	testkit.Eventually(s.t, what, func() bool {
		time.Sleep(40 * time.Millisecond)
		return holds()
	})
}
