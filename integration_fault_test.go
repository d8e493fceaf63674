package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// contention is a running holder, a queued waiter and a stream of newcomers.
type contention struct {
	*client
	holder        job
	waiter        *testkit.Process
	stopNewcomers func()
}

// startContention uses default options, except for the holder's flags.
func startContention(others, holder *client, holderFlags ...string) *contention {
	return &contention{others, holder.holdWorker(holderFlags...), others.queueRival(), others.startNewcomers()}
}

// expectFinishes waits for a renewal on the given server, well after any pause of its.
func (jobs *contention) expectFinishes(primary *testkit.Server) {
	jobs.Helper()
	const defaultTTL = 30 * time.Second
	awaitRenewals(jobs, primary, jobs.key, defaultTTL-ttl+3*time.Second)
	equal(jobs, "the key's value", primary.Do("get", jobs.key), jobs.holder.token)
	equal(jobs, "jobs so far", len(jobs.readLines(jobs.log)), 1)
	equal(jobs, "stderr", jobs.holder.Finish().Stderr.All(), "")
	jobs.expectOrder()
}

func (jobs *contention) expectStopped(reason string) {
	jobs.Helper()
	contains(jobs, jobs.holder.ExpectExit(76).Stderr.All(), reason)
}

func (jobs *contention) expectOrder() {
	jobs.Helper()
	jobs.waiter.ExpectExit(0)
	jobs.stopNewcomers()
	jobs.expectRisingFences(jobs.log)
}

func TestJobFinishesThroughAFaultOfOneServer(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testkit.Server){
		"restart with no persistence": (*testkit.Server).Restart,
		"all connections killed":      killConnections,
		"scripts flushed":             func(server *testkit.Server) { server.Do("script", "flush") },
	} {
		t.Run(name, func(t *testing.T) {
			c, server := onOwnServer(t)
			jobs := startContention(c, c)
			fault(server)
			jobs.expectFinishes(server)
		})
	}
}

func killConnections(server *testkit.Server) { server.Do("client", "kill", "user", "default") }

func TestJobFinishesThroughARestartFromAnOlderSnapshot(t *testing.T) {
	t.Parallel()
	for name, isHeld := range map[string]bool{"of a free lock": false, "of an earlier holder": true} {
		t.Run(name, func(t *testing.T) {
			c, server := onOwnServer(t)
			server.Do("set", "marker", "from the snapshot")
			earlier := c.hold()
			if isHeld {
				server.Do("save")
			}
			earlier.Finish()
			if !isHeld {
				server.Do("save")
			}
			server.Do("del", "marker")
			jobs := startContention(c, c)
			server.Restart()
			equal(t, "the marker", server.Do("get", "marker"), "from the snapshot")
			jobs.expectFinishes(server)
			expectLaterFence(t, jobs.holder, earlier) // so the fences that followed the holder's are past the snapshot's too
		})
	}
}

func TestJobFinishesThroughAPasswordRotation(t *testing.T) {
	c, server := onOwnServer(t, "requirepass old")
	file := c.writeFile("old\n", 0o600)
	c = c.withEnv("REDLOCK_PASSWORD_FILE=" + file)
	jobs := startContention(c, c)
	server.Do("acl", "setuser", "default", ">new")
	testkit.Must(t, os.Rename(c.writeFile("new\n", 0o600), file))
	awaitRenewals(t, server, c.key, 29*time.Second) // no newcomer with the old password is left
	server.Do("acl", "setuser", "default", "<old")
	killConnections(server)
	jobs.expectFinishes(server)
}

func TestJobFinishesThroughAFailover(t *testing.T) {
	t.Parallel()
	sentinel := func(fault func(*testkit.Sentinels), replacement int) func(*testing.T) {
		return func(t *testing.T) {
			t.Parallel()
			group := testkit.StartSentinels(t, failureTimeout)
			c := newClient(t, group.URL())
			jobs := startContention(c, c)
			fault(group)
			jobs.expectFinishes(awaitPrimary(t, group.Nodes[replacement]))
		}
	}
	t.Run("Sentinel, by a crash", sentinel(func(g *testkit.Sentinels) { g.Nodes[0].Kill() }, 1))
	t.Run("Sentinel, by command", sentinel(func(g *testkit.Sentinels) { g.Sentinels[0].Do("sentinel", "failover", testkit.MasterName) }, 1))
	t.Run("Sentinel, the replica dies", sentinel(func(g *testkit.Sentinels) { g.Nodes[1].Kill() }, 0))

	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testkit.StartCluster(t, failureTimeout, true)
		c := newClient(t, cluster.URL())
		primary, replica := cluster.Owner(c.key)
		jobs := startContention(c, c.withRedis(primary.URL()))
		primary.Kill()
		jobs.expectFinishes(awaitPrimary(t, replica))
	})
}

func awaitPrimary(t testing.TB, server *testkit.Server) *testkit.Server {
	testkit.Eventually(t, "the failover", func() bool { return server.Info("role") == "master" })
	return server
}

func TestJobFinishesThroughARoleSwap(t *testing.T) {
	t.Parallel()
	for name, doesNameMove := range map[string]bool{"behind one name": true, "at a fixed address": false} {
		t.Run(name, func(t *testing.T) {
			c, old := onOwnServer(t)
			promoted, name := old.StartReplica(), testkit.StartProxy(t, old.Addr)
			jobs := startContention(c.withRedis(name.Addr), c.withRedis(name.Addr))
			old.Do("failover")
			awaitPrimary(t, promoted)
			if !doesNameMove {
				awaitRenewals(t, promoted, c.key, 29*time.Second)
			}
			name.Retarget(promoted.Addr)
			jobs.expectFinishes(promoted)
		})
	}
}

func TestJobFinishesWhenItsReplicaDies(t *testing.T) {
	c, primary := onOwnServer(t)
	replica := primary.StartReplica()
	jobs := startContention(c, c)
	replica.Kill()
	jobs.expectFinishes(primary)
}

func TestQuorumOutlivesTwoOfFive(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testkit.Server){"dead": (*testkit.Server).Kill, "frozen": (*testkit.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testkit.StartQuorum(t, 5)
			c := clientOf(t, servers...)
			jobs := startContention(c, c)
			fault(servers[0])
			fault(servers[3])
			jobs.expectFinishes(servers[1])

			// A time-out is a second, and would slow every run. A busy machine slows only some.
			testkit.Eventually(t, "a run that waits for no time-out", func() bool {
				started := time.Now()
				c.withBinary(releaseBinary).expectFree()
				return time.Since(started) < 500*time.Millisecond
			})
		})
	}
}

func TestJobIsStoppedWhenThreeOfFiveAreGone(t *testing.T) {
	t.Parallel()
	servers := testkit.StartQuorum(t, 5)
	c := clientOf(t, servers...)
	jobs := startContention(c, c, "--ttl", "3s")
	for _, server := range servers[:3] {
		server.Kill()
	}
	jobs.holder.expectLeaseRunsOut("no quorum")
	c.expectExit(69, "no quorum (2 of 5", "--", "true")
	servers[0].Start()
	jobs.expectOrder()
}

func TestJobIsStoppedWhenCutOffWithItsPrimary(t *testing.T) {
	t.Parallel()
	group := testkit.StartSentinels(t, failureTimeout, "user default on >peers >holder ~* &* +@all", "sentinel sentinel-pass peers")
	old := group.Nodes[0]
	old.Do("acl", "setuser", "holder", "on", ">pw", "~*", "&*", "+@all")
	c := newClient(t, group.URL()).withEnv("REDLOCK_SENTINEL_PASSWORD=peers")
	jobs := startContention(c, c.withRedis(strings.Replace(group.URL(), "://", "://holder:pw@", 1)).withEnv("REDLOCK_SENTINEL_PASSWORD=holder"), "--ttl", "6s")

	// The holder now reaches only the old primary, and nobody else can use that.
	for _, sentinel := range group.Sentinels {
		sentinel.Do("acl", "setuser", "default", "<holder")
		killConnections(sentinel)
	}
	old.Do("config", "set", "maxclients", "1")
	killConnections(old)

	jobs.holder.expectLeaseRunsOut("confirm that it is still the primary")
	awaitPrimary(t, group.Nodes[1])
	jobs.expectOrder()
}

func TestLockPassesOnOnlyAfterAForgottenJobHasStopped(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*testkit.Server, string){
		"DEL":      func(server *testkit.Server, key string) { server.Do("del", key) },
		"FLUSHALL": func(server *testkit.Server, _ string) { server.Do("flushall") },
		"eviction": func(server *testkit.Server, _ string) {
			server.Do("config", "set", "maxmemory-policy", "volatile-lru")
			server.Do("config", "set", "maxmemory", "1")
			server.Do("config", "set", "maxmemory", "0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, server := onOwnServer(t)
			jobs := startContention(c, c)
			forget(server, c.key)
			jobs.expectStopped("deleted, evicted or flushed")
			jobs.expectOrder()
		})
	}
}

func TestJobFinishesWhenMemoryRunsOut(t *testing.T) {
	c, server := onOwnServer(t)
	jobs := startContention(c, c)
	server.Do("config", "set", "maxmemory", "1")
	c.expectExit(69, "OOM", "--", "true")
	jobs.expectFinishes(server)
}

func TestHolderWithoutChannelsIsStillGuarded(t *testing.T) {
	c, server := onOwnServer(t, "user default on nopass ~* resetchannels +@all")
	jobs := startContention(c, c)
	server.Restart()
	awaitRenewals(t, server, c.key, 30*time.Second)
	server.Do("flushall")
	jobs.expectStopped("deleted, evicted or flushed")
	jobs.expectOrder()
}

func TestNewcomersPauseForAHolderThatIsSlowToReturn(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"ping", "save"} {
		t.Run("after "+before, func(t *testing.T) {
			c, server := onOwnServer(t)
			c.expectFree()
			server.Do(before)
			holderLink, othersLink := testkit.StartProxy(t, server.Addr), testkit.StartProxy(t, server.Addr)
			jobs := startContention(c.withRedis(othersLink.Addr), c.withRedis(holderLink.Addr))
			holderLink.Silence()
			othersLink.Down()
			server.Restart()
			// The pause counts from the first caller, so the holder has all of it to return in.
			first := c.startRival("-v")
			first.Stderr.Await("nobody is admitted")
			othersLink.Up()
			holderLink.Resume()
			jobs.expectFinishes(server)
			c.expectAllRun(first)
		})
	}
}

func TestJobIsKilledAtOnceIfAnotherIsAlreadyIn(t *testing.T) {
	c, server := onOwnServer(t)
	link := testkit.StartProxy(t, server.Addr)
	holder := awaitJob(c.withRedis(link.Addr).start("--ttl", "1h", "--kill-after", "1h", "--", probe, "signals"))
	link.Silence()
	server.Restart()
	successor := c.hold()
	link.Resume()
	contains(t, holder.ExpectExit(76).Stderr.All(), "another holder has it")
	equal(t, "the key's value", server.Do("get", c.key), successor.token)
}
