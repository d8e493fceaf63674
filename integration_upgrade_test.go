//go:build tier2

package main

import (
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// oldBinary is version 0.1.0, built when it is first needed.
var oldBinary = sync.OnceValue(func() string { return testkit.BuildReleased(&kit) })

// bothVersions is one lock, shared by hosts that have version 0.1.0 and hosts that have this one.
type bothVersions struct{ old, new *client }

func withBothVersions(c *client) bothVersions {
	return bothVersions{old: c.withBinary(oldBinary()), new: c}
}

func duringUpgradeOfOneServer(t *testing.T) bothVersions {
	c, _ := onOwnServer(t)
	return withBothVersions(c)
}

func duringUpgrade(t *testing.T, test func(*testing.T, bothVersions)) {
	onEach(t, []topology{oneServer, quorum, cluster}, func(t *testing.T, c *client) { test(t, withBothVersions(c)) })
}

func (f bothVersions) expectOldIsRefused() {
	f.old.Helper()
	for _, args := range [][]string{{"--", "true"}, {"acquire", "--for", "1h"}, {"release", "--force"}, {"status"}} {
		f.old.expectExit(69, "newer redlock-run", args...)
	}
}

// loseData makes every server lose its data, and has the holder notice a moment after the newcomers.
func (f bothVersions) loseData(holder job, lose func(*testkit.Server)) {
	suspend(f.new, holder.Process)
	for _, server := range f.new.servers {
		lose(server)
	}
	f.new.runsFor(holder, reconnectLag)
	holder.Signal(syscall.SIGCONT)
}

func flush(server *testkit.Server) { server.Do("flushall") }

func TestTier2OldJobAndWaitersAreLeftAlone(t *testing.T) {
	duringUpgrade(t, func(_ *testing.T, f bothVersions) {
		holder := f.old.holdWorker("--ttl", "3s")
		earlier := f.old.queueRival("--ttl", "3s")
		f.new.expectExit(75, fmt.Sprint(holder.PID()), "--", "true")
		f.new.expectExit(75, f.new.key, "acquire", "--for", "1h")
		between := f.new.queueRival()
		later := f.old.queueRival("--ttl", "3s")
		f.new.startNewcomers()
		f.new.expectSurvives(holder, 4*time.Second, earlier, between, later)
		f.expectOldIsRefused()
	})
}

func TestTier2OldJobsOfEveryKindAreLeftAlone(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]func(old *client) []string{
		"shared":        func(*client) []string { return []string{"--shared"} },
		"in a slot":     func(*client) []string { return []string{"--slots", "2"} },
		"once a period": func(*client) []string { return []string{"--once-per", "1h"} },
		"under a token": func(old *client) []string { return []string{"--token", old.mustRun("acquire", "--for", "1h")} },
	} {
		t.Run(name, func(t *testing.T) {
			f := duringUpgradeOfOneServer(t)
			flags := append(flags(f.old), "--ttl", "3s")
			holder := f.old.holdWorker(flags...)
			// Whether this one gets in beside it or not, it must not take the lock away.
			f.new.start(append(flags, "--", "true")...).Wait()
			f.new.expectBusyOrSlotted()
			f.new.expectSurvives(holder, 4*time.Second)
		})
	}
}

func TestTier2OldJobWithoutChannelsIsLeftAlone(t *testing.T) {
	f := duringUpgradeOfOneServer(t)
	f.new.servers[0].Do("acl", "setuser", "default", "resetchannels")
	holder := f.old.holdWorker("--ttl", "3s")
	oldWaiter := f.old.queueRival("--ttl", "3s")
	f.new.startNewcomers()
	f.new.expectSurvives(holder, 4*time.Second, oldWaiter, f.new.startRival())
}

func TestTier2OldJobSurvivesARestartAmongNewCallers(t *testing.T) {
	duringUpgrade(t, func(_ *testing.T, f bothVersions) {
		holder := f.old.holdWorker()
		waiter := f.new.queueRival()
		f.new.startNewcomers()
		f.loseData(holder, (*testkit.Server).Restart)
		f.new.expectSurvives(holder, 7*time.Second, waiter)
		equal(f.new, "the old job's stderr", holder.Stderr.All(), "")
	})
}

func TestTier2OldJobIsNotOverlappedAfterAFlush(t *testing.T) {
	duringUpgrade(t, func(_ *testing.T, f bothVersions) {
		holder := f.old.holdWorker()
		waiter := f.new.queueRival()
		f.new.startNewcomers()
		f.loseData(holder, flush)
		f.new.expectNeverOverlapped(holder, 7*time.Second, waiter)
	})
}

func TestTier2NewJobSurvivesARestartAmongOldCallers(t *testing.T) {
	duringUpgrade(t, func(_ *testing.T, f bothVersions) {
		holder := f.new.holdWorker()
		f.old.startNewcomers()
		f.loseData(holder, (*testkit.Server).Restart)
		f.new.expectSurvives(holder, 7*time.Second, f.new.startRival())
		equal(f.new, "the new job's stderr", holder.Stderr.All(), "")
	})
}

func TestTier2NewJobIsNotOverlappedAfterAFlush(t *testing.T) {
	duringUpgrade(t, func(_ *testing.T, f bothVersions) {
		holder := f.new.holdWorker()
		stop := f.old.startNewcomers()
		f.loseData(holder, flush)
		f.new.expectNeverOverlapped(holder, 7*time.Second)
		stop()
		f.new.expectAllRun(f.new.startRival())
	})
}

func TestTier2ForcedReleaseStopsAnOldJob(t *testing.T) {
	duringUpgrade(t, func(t *testing.T, f bothVersions) {
		holder := f.old.holdWorker()
		waiter := f.old.queueRival()
		f.new.mustRun("release", "--force")
		equal(t, "whether the job outlived the release", isAlive(holder.pid), false)
		contains(t, holder.ExpectExit(76).Stderr.All(), "released by someone else")
		f.new.expectAllRun(waiter)
		f.new.expectFree()
	})
}

func TestTier2CrashedOldCallersDelayTheUpgradeByOneTTL(t *testing.T) {
	duringUpgrade(t, func(t *testing.T, f bothVersions) {
		holder := f.old.holdWorker("--ttl", "3s")
		f.old.queueRival("--ttl", "3s").Kill()
		holder.Kill()
		crashed := time.Now()
		f.new.expectAllRun(f.new.startRival())
		expectWithin(t, 6*time.Second, crashed, "the upgrade")
		f.expectOldIsRefused()
	})
}

func TestTier2OldJobWithANewNestedRunSurvivesARestart(t *testing.T) {
	duringUpgrade(t, func(t *testing.T, f bothVersions) {
		holder := awaitJob(f.old.start("--", binary, "-k", f.new.key, "--", probe, "hold"))
		f.loseData(holder, (*testkit.Server).Restart)
		f.new.expectSurvives(holder, 7*time.Second)
		equal(t, "stderr", holder.Stderr.All(), "")
	})
}

func TestTier2UpgradeTakesNoServerOfAQuorumFromAnOldJob(t *testing.T) {
	c, servers, link := onQuorumWithLink(t)
	f := withBothVersions(c)
	f.old.expectFree()
	link.Down()
	holder := f.old.holdWorker("--ttl", "3s")
	f.new.withRedis(testkit.Addrs(servers)...).expectBusy()
	link.Up()
	awaitValue(c, servers[0], holder.token)
	servers[1].Kill()
	f.new.expectSurvives(holder, 4*time.Second)
}
