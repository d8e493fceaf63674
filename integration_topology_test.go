package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

func TestSentinelWithItsOwnPasswordAndOneHung(t *testing.T) {
	t.Parallel()
	group := testkit.StartSentinels(t, time.Minute, "requirepass outer")
	group.Nodes[0].Do("acl", "setuser", "app", "on", ">inner", "~*", "&*", "+@all")
	c := newClient(t, strings.Replace(group.URL(), "://", "://app:inner@", 1)+"/2")
	c.expectExit(77, "NOAUTH", "--", "true")

	c = c.withEnv("REDLOCK_SENTINEL_PASSWORD=outer")
	contains(t, c.mustRun("doctor"), "use --ttl 3m9s or more")
	c.withRedis(strings.Replace(group.URL(), testkit.MasterName, "typo", 1)).expectExit(69, `no master named "typo"`, "--", "true")
	group.Sentinels[0].Freeze()
	c.expectWorks()
	group.Nodes[1].Kill()
	c.expectWorks()
}

func TestHolderCountsSentinelsThatCameAfterItsGrant(t *testing.T) {
	t.Parallel()
	group := testkit.StartSentinels(t, time.Minute)
	holder := newClient(t, group.URL()).hold("--ttl", "6s")
	group.Add(2)
	for _, server := range append(group.Sentinels[2:], group.Nodes[1]) { // enough to promote the replica, if only cut off
		server.Kill()
	}
	contains(t, holder.ExpectExit(76).Stderr.All(), "nor a majority of its peers")
}

func TestClusterFromAnyNodeWithAnyKey(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartCluster(t, time.Minute, false)
	c := newClient(t, cluster.URL())
	c.expectWorks()
	c.withRedis(cluster.Nodes[1].Addr).expectWorks()

	keys := []string{"plain", "{plain}", "{tag}x", "a}b", "a{b", "a{}b", "{}{x}", "*[a]?\\", "ключ 1"}
	var holders []*testkit.Process
	for i, key := range keys {
		holders = append(holders, c.withKey(key).withRedis(cluster.Nodes[i%3].URL()).startProbe())
	}
	for i, key := range keys {
		c.withKey(key).withRedis(cluster.Nodes[(i+1)%3].Addr).expectExit(75, fmt.Sprint(awaitJob(holders[i]).PID()), "--", "true")
	}
	contains(t, c.withRedis(cluster.Nodes[2].Addr).startRaw("list").ExpectExit(0).Stdout.All(), keys...)
}

// beginMigration marks the key's slot as moving to another node, and moves no key.
func beginMigration(cluster *testkit.Cluster, key string) (slot string, source, target *testkit.Server) {
	source, _ = cluster.Owner(key)
	if target = cluster.Nodes[0]; target == source {
		target = cluster.Nodes[1]
	}
	slot = source.Do("cluster", "keyslot", key)
	target.Do("cluster", "setslot", slot, "importing", source.Do("cluster", "myid"))
	source.Do("cluster", "setslot", slot, "migrating", target.Do("cluster", "myid"))
	return slot, source, target
}

func TestReleaseDuringASlotMigrationChangesNothing(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartCluster(t, time.Minute, false)
	c := newClient(t, cluster.Nodes[0].URL())
	token := c.mustRun("acquire", "--for", "1h")
	waiter := c.queue() // now each of the lock's keys exists

	slot, source, target := beginMigration(cluster, c.key)
	c.expectExit(69, "TRYAGAIN", "release", "--token", token)
	for _, node := range []*testkit.Server{source, target} {
		node.Do("cluster", "setslot", slot, "stable")
	}
	equal(t, "the holder's token", c.status().Holders[0].Token, token)
	c.mustRun("release", "--token", token)
	awaitJob(waiter).Finish()
	c.expectFree()
}

func TestJobOutlastsASlotMigration(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartCluster(t, time.Minute, false)
	for _, mode := range [][]string{{"--ttl", "3s"}, {"--ttl", "3s", "--slots", "2"}, {"--ttl", "3s", compat}} {
		c := newClient(t, cluster.Nodes[0].URL())
		holder := c.hold(mode...)
		slot, source, target := beginMigration(cluster, c.key)
		move := func(keys ...string) {
			source.Do(append([]string{"migrate", "127.0.0.1", fmt.Sprint(target.Port), "", "0", "5000", "keys"}, keys...)...)
		}

		keys := lock.Keys(c.key)
		move(keys[1:]...)
		awaitRenewals(t, source, c.key, 4*time.Second) // with the keys split for longer than a lease
		move(keys[0])
		for _, node := range append([]*testkit.Server{target, source}, cluster.Nodes...) {
			node.Do("cluster", "setslot", slot, "node", target.Do("cluster", "myid"))
		}
		awaitRenewals(t, target, c.key, 2*time.Second)
		equal(t, "the holder's token", c.status().Holders[0].Token, holder.token)
		equal(t, "stderr", holder.Finish().Stderr.All(), "")
		c.expectFree()
	}
}

func TestQuorum(t *testing.T) {
	t.Parallel()
	servers := testkit.StartQuorum(t, 5)
	c := clientOf(t, servers...)
	c.expectWorks()
	expectOneSilentRun(clientOf(t, servers...), 10, "--once-per", "1h")

	c.withRedis(servers[0].Addr, servers[1].Addr, servers[0].URL()+"/1").expectExit(64, "named twice", "--", "true")
	c.withRedis(servers[0].Addr, fmt.Sprint("localhost:", servers[0].Port)).expectExit(64, "named twice", "--", "true")

	// A minority that belongs to someone else is outvoted, and left alone.
	for _, server := range servers[:2] {
		server.Do("set", c.key, "foreign")
	}
	c.expectFree()
	servers[2].Do("set", c.key, "foreign")
	c.expectExit(75, "another program", "--", "true")
	equal(t, "the foreign key", servers[0].Do("get", c.key), "foreign")
	equal(t, "our undone vote", servers[4].Do("exists", c.key), "0")
}

func TestQuorumServesACrowdOneAtATime(t *testing.T) {
	c := clientOf(t, testkit.StartQuorum(t, 3)...).withBinary(releaseBinary)
	c.expectCrowdIsServed(50, "1ms", "--ttl", "1h")
}

func TestQuorumFenceRisesPastAServerWithAFastClock(t *testing.T) {
	t.Parallel()
	servers := testkit.StartQuorum(t, 3)
	c := clientOf(t, servers...)
	future := time.Now().Add(time.Hour).UnixMicro()
	servers[0].Do("hset", lock.Keys(c.key)[1], "format", "1", "state", fmt.Sprintf(`{"leases":0,"fence":"%d"}`, future))
	servers[2].Kill()
	equal(t, "the fence", awaitJob(c.start("--", probe, "work", c.log, "0s").ExpectExit(0)).fence, future+1)
	servers[0].Kill()
	servers[2].Start()
	c.mustRun("--", probe, "work", c.log, "0s")
	c.expectRisingFences(c.log)
}

func TestQuorumHolderRetakesFreeServers(t *testing.T) {
	t.Parallel()
	servers := testkit.StartQuorum(t, 3)
	c := clientOf(t, servers...)
	holder := c.hold("--ttl", "2s")
	for _, server := range servers {
		server.Do("flushall")
		awaitRenewals(t, server, c.key, ttl/2)
	}
	equal(t, "stderr", holder.Finish().Stderr.All(), "")
}
