package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func awaitUptime(t *testing.T, server *testkit.Server, d time.Duration) {
	t.Helper()
	testkit.Eventually(t, "the server to age", func() bool {
		uptime, _ := server.Uptime()
		return uptime > d // it is rounded
	})
}

func TestJobSurvivesARestartBehindAReadinessGate(t *testing.T) {
	t.Parallel()
	for name, hasQueued := range map[string]bool{"against a waiter": true, "against a newcomer": false} {
		t.Run(name, func(t *testing.T) {
			c, server := onOwnServer(t)
			holderLink, rivalLink := testkit.StartProxy(t, server.Addr), testkit.StartProxy(t, server.Addr)
			c = c.withRedis(rivalLink.Addr)
			holder := c.withRedis(holderLink.Addr).holdWorker()
			var rival *testkit.Process
			if hasQueued {
				rival = c.queueRival()
			}

			holderLink.Down()
			rivalLink.Down()
			server.Restart()
			awaitUptime(t, server, 3*time.Second)
			rivalLink.Up()
			if !hasQueued {
				rival = c.startRival()
			}
			testkit.Eventually(t, "the rival to ask", func() bool { return server.Do("dbsize") != "0" })
			c.runsFor(holder, reconnectLag)
			holderLink.Up()
			c.expectSurvives(holder, 4*time.Second, rival)
		})
	}
}

func TestFlushOverlapsNoJobWhereScriptsSeeNoSubscribers(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]func(*testing.T, *testkit.Server) string{
		"PUBSUB is forbidden": func(_ *testing.T, server *testkit.Server) string {
			server.Do("acl", "setuser", "default", "-pubsub")
			return server.Addr
		},
		"a proxy keeps them": func(t *testing.T, server *testkit.Server) string { return testkit.StartPubSubProxy(t, server) },
	} {
		t.Run(name, func(t *testing.T) {
			c, server := onOwnServer(t)
			c = c.withRedis(hide(t, server))
			holder := c.holdWorker("--wait", "forever") // it subscribes four times before it polls, which a busy machine makes an outage
			server.Do("flushall")
			c.expectNeverOverlapped(holder, 7*time.Second, c.startRival())
		})
	}
}

func TestJobSurvivesARestartFromASnapshotOlderThanItsLeases(t *testing.T) {
	t.Parallel()
	const lease = 3 * time.Second
	for name, channels := range map[string]string{"with channels": "&*", "without channels": "resetchannels"} {
		t.Run(name, func(t *testing.T) {
			c, server := onOwnServer(t, "user default on nopass ~* +@all "+channels)
			holder := c.holdWorker("--ttl", lease.String(), "--once-per", "1h")
			server.Do("save")
			rival := c.queueRival()
			c.runsFor(holder, 2*lease+lease/4)

			server.Restart()
			if c.runsFor(holder, lease) {
				c.expectSkip("--once-per", "1h") // a period that read as failed would make it 75
			}
			c.expectSurvives(holder, 0, rival)
			c.expectSkip("--once-per", "1h")
		})
	}
}

func TestJobSurvivesAPauseOfAServerThatTakesNoMoreClients(t *testing.T) {
	const lease, pause = 9 * time.Second, 2500 * time.Millisecond
	c, server := onOwnServer(t)
	holder := c.holdWorker("--ttl", lease.String())
	server.Do("config", "set", "maxclients", "1") // as if an application took each place that came free
	server.Freeze()
	c.runsFor(holder, pause)
	server.Thaw()
	c.runsFor(holder, lease-pause)
	server.Do("config", "set", "maxclients", "100")
	c.expectSurvives(holder, 0, c.startRival())
}

// letRivalReturnFirst has a newcomer reach the server a moment before the holder does.
func letRivalReturnFirst(c *client, holder job, holderLink *testkit.Proxy, hasAsked func() bool) {
	c.Helper()
	rival := c.startRival()
	testkit.Eventually(c, "the rival to ask", hasAsked)
	c.runsFor(holder, reconnectLag)
	holderLink.Up()
	c.expectSurvives(holder, 8*time.Second, rival)
}

func TestJobWithALongTTLSurvivesARestartBehindASlowGate(t *testing.T) {
	c, server := onOwnServer(t)
	link := testkit.StartProxy(t, server.Addr)
	holder := c.withRedis(link.Addr).holdWorker("--ttl", "5m")
	link.Down()
	server.Restart()
	awaitUptime(t, server, 31*time.Second)
	letRivalReturnFirst(c, holder, link, func() bool { return server.Do("dbsize") != "0" })

	c.key += "-new"
	equal(t, "the next new name pauses too", strings.Contains(c.expectExit(0, "", "-v", "--", "true").Stderr.All(), "nobody is admitted"), false)
}

func TestJobSurvivesARestartFromASnapshotWithoutINFO(t *testing.T) {
	c, server := onOwnServer(t, "user app on >pw ~* &* +@all -@dangerous")
	c = c.withRedis("redis://app:pw@" + server.Addr)
	link := testkit.StartProxy(t, server.Addr)
	c.expectFree()
	equal(t, "each run pauses", strings.Contains(c.expectExit(0, "", "-v", "--", "true").Stderr.All(), "nobody is admitted"), false)
	server.Do("save")
	holder := c.withRedis("redis://app:pw@" + link.Addr).holdWorker()
	link.Down()
	server.Restart()
	letRivalReturnFirst(c, holder, link, func() bool { return scriptCalls(server) > 0 })
}

func TestJobSurvivesThePromotionOfAReplicaThatNeverHeardOfItsLock(t *testing.T) {
	old := testkit.StartServer(t)
	promoted, link := old.StartReplica(), testkit.StartProxy(t, old.Addr)
	t.Parallel() // the servers age meanwhile
	awaitUptime(t, promoted, 31*time.Second)
	promoted.Do("replicaof", "no", "one")
	c := clientOf(t, promoted)
	holder := c.withRedis(link.Addr).holdWorker()
	link.Retarget(promoted.Addr)
	c.expectSurvives(holder, 8*time.Second, c.startRival())
}

func TestJobSurvivesMaxClientsOnAServerThatWasBackedUp(t *testing.T) {
	c, server := onOwnServer(t)
	server.StartReplica().Kill() // to the server, that is what a backup is
	testkit.Eventually(t, "the replica to go", func() bool { return server.Info("connected_slaves") == "0" })
	holder := c.holdWorker("--ttl", "3s")
	server.Do("config", "set", "maxclients", "1")
	c.expectSurvives(holder, 4*time.Second)
}

func TestFlushOverlapsNoJobWhoseUserHasNoChannels(t *testing.T) {
	expectFlushOverlapsNoJob(t, "resetchannels", "&*")
}

func TestFlushOverlapsNoJobWhenTheNewcomerHasNoPUBSUB(t *testing.T) {
	expectFlushOverlapsNoJob(t, "&*", "&* -pubsub")
}

func expectFlushOverlapsNoJob(t *testing.T, holderRules, newcomerRules string) {
	server := testkit.StartServer(t, "user holder on >pw ~* +@all "+holderRules, "user newcomer on >pw ~* +@all "+newcomerRules)
	t.Parallel() // the server ages meanwhile
	awaitUptime(t, server, 31*time.Second)
	c := newClient(t, "redis://newcomer:pw@"+server.Addr)
	holder := c.withRedis("redis://holder:pw@" + server.Addr).holdWorker()
	suspend(t, holder.Process)
	server.Do("flushall")
	rival := c.startRival()
	testkit.Eventually(t, "the rival to ask", func() bool { return server.Do("dbsize") != "0" })
	holder.Signal(syscall.SIGCONT)
	c.expectNeverOverlapped(holder, 7*time.Second, rival)
}
