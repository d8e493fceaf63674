package testkit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MasterName is the name by which Sentinels know their primary.
const MasterName = "locks"

// Sentinels is a primary, its replicas and at first three Sentinels.
type Sentinels struct {
	Nodes     []*Server // the first starts as the primary
	Sentinels []*Server

	t      T
	setup  Setup
	config []string // of a Sentinel
}

// StartSentinels returns once a failover could take place. The Sentinels get
// the extra configuration, and give a primary up after downAfter.
func StartSentinels(t T, downAfter time.Duration, config ...string) *Sentinels {
	t.Helper()
	return Setup{}.StartSentinels(t, 1, downAfter, config...)
}

// StartSentinels starts a group with the setup, with so many replicas.
func (setup Setup) StartSentinels(t T, replicas int, downAfter time.Duration, config ...string) *Sentinels {
	t.Helper()
	primary := setup.StartServer(t)
	g := &Sentinels{Nodes: []*Server{primary}, t: t, setup: setup, config: append([]string{
		fmt.Sprintf("sentinel monitor %s %s %d 2", MasterName, primary.Machine.IP(), primary.Port),
		fmt.Sprintf("sentinel down-after-milliseconds %s %d", MasterName, downAfter.Milliseconds()),
		fmt.Sprintf("sentinel failover-timeout %s 2000", MasterName),
	}, config...)}
	for range replicas {
		g.Nodes = append(g.Nodes, primary.StartReplica())
	}
	g.Add(3)
	return g
}

// Add starts more Sentinels, and returns once all know each other and the replicas.
func (g *Sentinels) Add(count int) {
	g.t.Helper()
	for range count {
		g.Sentinels = append(g.Sentinels, g.setup.start(g.t, []string{"--sentinel"}, g.config))
	}
	replicas := len(g.Nodes) - 1
	for _, sentinel := range g.Sentinels {
		Eventually(g.t, "the Sentinels to meet", func() bool {
			return strings.Contains(sentinel.Info("master0"), fmt.Sprintf("slaves=%d,sentinels=%d", replicas, len(g.Sentinels))) &&
				strings.Count(sentinel.Do("sentinel", "replicas", MasterName), "master-link-status ok") == replicas
		})
	}
}

// URL returns the group's URL.
func (g *Sentinels) URL() string {
	return "redis+sentinel://" + strings.Join(Addrs(g.Sentinels), ",") + "/" + MasterName
}

// Cluster is its primaries, and then a replica for each if asked for.
type Cluster struct {
	Nodes  []*Server
	shards int
	t      T
}

// StartCluster returns once every node sees the whole Cluster.
func StartCluster(t T, nodeTimeout time.Duration, withReplicas bool) *Cluster {
	t.Helper()
	return Setup{}.StartCluster(t, nodeTimeout, withReplicas)
}

// StartCluster starts a Cluster with the setup.
func (setup Setup) StartCluster(t T, nodeTimeout time.Duration, withReplicas bool) *Cluster {
	t.Helper()
	const slots = 16384
	shards := cmp.Or(setup.Shards, 3)
	c, size := &Cluster{t: t, shards: shards}, shards
	if withReplicas {
		size *= 2
	}
	for i := range size {
		node := setup.StartServer(t, "cluster-enabled yes", "cluster-replica-validity-factor 0",
			fmt.Sprintf("cluster-node-timeout %d", nodeTimeout.Milliseconds()))
		if i < shards {
			Must(t, node.Client.ClusterAddSlotsRange(context.Background(), i*slots/shards, (i+1)*slots/shards-1).Err())
			node.Do("cluster", "set-config-epoch", strconv.Itoa(i+1))
		}
		for _, earlier := range c.Nodes {
			node.Do("cluster", "meet", earlier.Machine.IP(), strconv.Itoa(earlier.Port))
		}
		c.Nodes = append(c.Nodes, node)
	}
	for i, replica := range c.Nodes[shards:] {
		Eventually(t, "a replica to meet its primary", func() bool {
			_, err := replica.Try("cluster", "replicate", c.Nodes[i].Do("cluster", "myid"))
			return err == nil
		})
	}
	for i, replica := range c.Nodes[shards:] {
		c.Nodes[i].awaitReplica(replica)
	}
	for _, node := range c.Nodes {
		Eventually(t, "the Cluster to form", func() bool {
			known := node.Do("cluster", "slots")
			isUnknown := func(other *Server) bool {
				return !strings.Contains(known, fmt.Sprint(other.Machine.IP(), " ", other.Port))
			}
			return strings.Contains(node.Do("cluster", "info"), "cluster_state:ok") && !slices.ContainsFunc(c.Nodes, isUnknown)
		})
	}
	return c
}

// URL returns the Cluster's URL.
func (c *Cluster) URL() string { return "redis+cluster://" + strings.Join(Addrs(c.Nodes), ",") }

// Owner returns the node that serves a key, and its replica if it has one.
func (c *Cluster) Owner(key string) (primary, replica *Server) {
	c.t.Helper()
	var at int
	Eventually(c.t, "a node to serve "+key, func() bool {
		at = slices.IndexFunc(c.Nodes, func(node *Server) bool { _, err := node.Try("exists", key); return err == nil })
		return at >= 0
	})
	if len(c.Nodes) > c.shards {
		replica = c.Nodes[(at+c.shards)%len(c.Nodes)]
	}
	return c.Nodes[at], replica
}

// StartQuorum starts independent servers.
func StartQuorum(t T, size int) []*Server {
	t.Helper()
	servers := make([]*Server, size)
	for i := range servers {
		servers[i] = StartServer(t)
	}
	return servers
}

// Addrs returns the address of each server.
func Addrs(servers []*Server) []string {
	addrs := make([]string, len(servers))
	for i, server := range servers {
		addrs[i] = server.Addr
	}
	return addrs
}
