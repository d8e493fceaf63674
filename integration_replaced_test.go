package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// behindDNSName returns a lock behind a name, and a failover that moves the name
// but leaves the old primary running, with its connections.
func behindDNSName(t *testing.T) (c *client, failOver func()) {
	c, old := onOwnServer(t)
	promoted, name := old.StartReplica(), testkit.StartProxy(t, old.Addr)
	return c.withRedis(name.Addr), func() {
		promoted.Do("replicaof", "no", "one")
		name.Retarget(promoted.Addr)
	}
}

func TestReplacedPrimaryBehindOneNameRenewsNothing(t *testing.T) {
	c, failOver := behindDNSName(t)
	holder := c.holdWorker("--ttl", "3s")
	failOver()
	c.expectNeverOverlapped(holder, 7*time.Second, c.startRival())
}

func TestReplacedPrimaryBehindOneNameGrantsNothing(t *testing.T) {
	c, failOver := behindDNSName(t)
	holder := c.holdWorker("--ttl", "3s")
	before := awaitQueued(c.startWorker("--ttl", "3s", "--wait", "forever"))
	failOver()
	holder.Finish()
	after := c.startWorker("--ttl", "3s", "--wait", "forever")

	// Either may be first.
	waiters := []*testkit.Process{before, after}
	var first int
	testkit.Eventually(t, "a waiter's turn", func() bool {
		first = slices.IndexFunc(waiters, func(p *testkit.Process) bool { return p.Stdout.String() != "" })
		return first >= 0
	})
	c.expectSurvives(awaitJob(waiters[first]), 7*time.Second)
	awaitJob(waiters[1-first]).Finish()
	c.expectAllRun()
}

// midFailover returns a lock whose Sentinels have promoted the replica, and
// go on naming the old primary until finish.
func midFailover(t *testing.T) (c *client, leader *testkit.Server, finish func()) {
	t.Parallel()
	group := testkit.StartSentinels(t, time.Minute, "sentinel failover-timeout "+testkit.MasterName+" 60000")
	for _, node := range group.Nodes {
		node.Do("acl", "setuser", "app", "on", ">pw", "~*", "&*", "+@all")
	}
	promoted := group.Nodes[1]
	promoted.Do("acl", "setuser", "default", "-info") // by which a Sentinel sees the promotion
	group.Sentinels[0].Do("sentinel", "failover", testkit.MasterName)
	awaitPrimary(t, promoted)

	return newClient(t, strings.Replace(group.URL(), "://", "://app:pw@", 1)), group.Sentinels[0], func() {
		promoted.Do("acl", "setuser", "default", "+info")
		for _, sentinel := range group.Sentinels {
			testkit.Eventually(t, "the Sentinels to switch", func() bool {
				return strings.Contains(sentinel.Do("sentinel", "get-master-addr-by-name", testkit.MasterName), strings.Replace(promoted.Addr, ":", " ", 1))
			})
		}
	}
}

func TestManualFailoverLosesNoConfirmedAcquire(t *testing.T) {
	c, _, finish := midFailover(t)
	acquire := []string{"acquire", "--for", "1h", "--token", "freeze"}
	isConfirmed := c.start(acquire...).Wait() == 0
	finish()
	if !isConfirmed {
		c.mustRun(acquire...)
	}
	c.expectAcquired("freeze")
}

func TestManualFailoverRepeatsNoPeriod(t *testing.T) {
	c, _, finish := midFailover(t)
	tick := []string{"--once-per", "1h", "--", probe, "work", c.log, "0s"}
	c.start(tick...).Wait()
	finish()
	c.mustRun(tick...)
	equal(t, "runs in the period", len(c.readLines(c.log)), 1)
}

func TestManualFailoverOverlapsNoJobs(t *testing.T) {
	c, _, finish := midFailover(t)
	first := c.startWorker("--ttl", "6s")
	hasStarted := startsJob(c, first)
	stop := c.startNewcomers()
	finish()
	rival := c.startRival()
	if hasStarted {
		c.expectNeverOverlapped(awaitJob(first), 3*time.Second)
	}
	stop()
	c.expectAllRun(rival)
}

func TestWritableReplicaGrantsNothing(t *testing.T) {
	c, primary := onOwnServer(t)
	replica := c.withRedis(primary.StartReplica("replica-read-only no").URL())
	replica.expectExit(69, "replica", "--", "true")
	replica.expectExit(69, "replica", "acquire", "--for", "1h")
	c.expectFree()
}

func TestManualFailoverWhoseLeaderHangsConfirmsNoAcquire(t *testing.T) {
	c, leader, _ := midFailover(t)
	leader.Freeze()
	c.expectExit(69, "being replaced", "acquire", "--for", "1h")
}

func TestJobSurvivesARestartWhileMostSentinelsAreDown(t *testing.T) {
	t.Parallel()
	group := testkit.StartSentinels(t, time.Minute)
	c := newClient(t, group.URL())
	holder := c.holdWorker()
	group.Sentinels[1].Kill()
	group.Sentinels[2].Kill()
	group.Nodes[0].Do("save")
	group.Nodes[0].Restart()
	c.expectExit(75, fmt.Sprint(holder.PID()), "--wait", "8s", "--", "true")
	c.expectSurvives(holder, 0)
}
