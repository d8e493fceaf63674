package main

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

func TestWaitersRunInArrivalOrder(t *testing.T) {
	c := newClient(t, sharedServer.URL()).withBinary(releaseBinary)
	holder := c.hold(longTTL...)
	var waiters []*testkit.Process
	var want []string
	for i := range 100 {
		want = append(want, strconv.Itoa(i))
		p := c.withEnv("LABEL="+want[i]).start("--ttl", "1h", "--wait", "forever", "--", probe, "work", c.log, "1ms")
		p.Stderr.Await(fmt.Sprintf("waiting (place %d): %q is held by", i+1, c.key))
		waiters = append(waiters, p)
	}
	holder.Finish()
	for _, p := range waiters {
		equal(t, "lines on stderr", strings.Count(p.ExpectExit(0).Stderr.All(), "\n"), 1)
	}
	equal(t, "the order", fmt.Sprint(c.expectRisingFences(c.log)), fmt.Sprint(want))
}

func TestAThousandWaitersAreAllServed(t *testing.T) {
	c := newClient(t, sharedServer.URL()).withBinary(releaseBinary)
	holder := c.hold()
	crowd := c.startScript(`for i in $(seq 1000); do
		"$RUN" -q -k "$KEY" --wait forever -- "$PROBE" work "$LOG" 0s >/dev/null &
	done; wait`)
	testkit.Eventually(t, "a full queue", func() bool { return sharedServer.Do("zcard", lock.Keys(c.key)[3]) == "1000" })
	holder.Finish()
	equal(t, "stderr", crowd.ExpectExit(0).Stderr.All(), "")
	equal(t, "jobs", len(c.expectRisingFences(c.log)), 1000)
}

func TestHandOverNeedsNoPolling(t *testing.T) {
	c, server := onOwnServer(t)
	holder, first, second := c.hold(longTTL...), c.queue(longTTL...), c.queue(longTTL...)
	before := scriptCalls(server)
	holder.Finish()
	awaitJob(first).Finish()
	awaitJob(second).Finish()
	equal(t, "script calls, one for each release", scriptCalls(server)-before, 3)
}

func TestCallerThatDoesNotWaitNeverJumpsTheQueue(t *testing.T) {
	c := onSharedServer(t)
	sharedServer.Do("set", c.key, "foreign")
	waiter := c.queue(longTTL...)
	suspend(t, waiter)
	sharedServer.Do("del", c.key)
	c.expectBusy()
	waiter.Signal(syscall.SIGCONT)
	awaitJob(waiter).Finish()
}

func TestWaitersThatLeaveCostNothing(t *testing.T) {
	c := onSharedServer(t)
	holder := c.hold(longTTL...)
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		p := c.queue(longTTL...)
		p.Signal(sig)
		p.ExpectExit(128 + int(sig))
	}
	c.expectExit(75, "gave up", "--ttl", "1h", "--wait", "0.3", "--", "true")
	equal(t, "places left", sharedServer.Do("zcard", lock.Keys(c.key)[3]), "0")

	for range 3 {
		c.queue(longTTL...).Kill()
	}
	survivor := c.queue(longTTL...)
	equal(t, "waiters in the status", len(c.status().Waiters), 1)
	holder.Finish()
	awaitJob(survivor).Finish()
}

func TestSuspendedWaiterNeverActsOnAStaleGrant(t *testing.T) {
	c := onSharedServer(t)
	holder, sleeper := c.hold(), c.queue("--ttl", "2s")
	next := c.queue(longTTL...)
	suspend(t, sleeper)
	holder.Finish()
	successor := awaitJob(next)

	before := len(c.status().Waiters)
	sleeper.Signal(syscall.SIGCONT)
	testkit.Eventually(t, "the sleeper to queue again", func() bool { return len(c.status().Waiters) > before || !sleeper.IsRunning() })
	equal(t, "the sleeper's output", sleeper.Stdout.String(), "")
	successor.Finish()
	expectLaterFence(t, awaitJob(sleeper), successor)
}

func TestGrantThatArrivesAfterItsLeaseIsNotUsed(t *testing.T) {
	c, link := onSharedServer(t), testkit.StartProxy(t, sharedServer.Addr)
	c.expectFree() // the server has the script
	link.Delay(500 * time.Millisecond)
	p := c.withRedis(link.Addr).start("--ttl", "200ms", "--", "echo", "ran")
	if code := p.Wait(); code != 69 || p.Stdout.All() != "" {
		t.Fatalf("exit %d: %s%s", code, p.Stdout, p.Stderr)
	}
}

func TestQueueMovesAsACrashedHoldersLeaseEnds(t *testing.T) {
	t.Parallel()
	for _, deadHeads := range []int{0, 1} {
		t.Run(fmt.Sprint(deadHeads, " dead heads"), func(t *testing.T) {
			c := onSharedServer(t)
			holder := c.hold("--ttl", "2s")
			doomed := []*testkit.Process{holder.Process}
			for range deadHeads {
				doomed = append(doomed, c.queue(longTTL...))
			}
			next := c.queue(longTTL...)
			for _, p := range doomed {
				p.Kill()
			}
			crashed := time.Now()
			awaitJob(next)
			expectWithin(t, ttl+time.Second, crashed, "the hand-over")
			equal(t, "the crashed run has no exit code", c.status().LastRun.ExitCode, nil)
		})
	}
}

func TestWaiterReportsAndWaitsOutAnOutage(t *testing.T) {
	c, server := onOwnServer(t)
	server.Kill()
	p := c.startProbe("--wait", "forever")
	p.Stderr.Await("waiting for \"" + c.key + "\": Redis is unavailable")
	server.Start()
	equal(t, "lines on stderr", strings.Count(awaitJob(p).Finish().Stderr.All(), "\n"), 1)
}
