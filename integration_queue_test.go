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

// With this TTL nobody looks at the lock unasked, so whatever happens was announced.
var unhurried = []string{"--ttl", "1h"}

func TestWaitersRunInArrivalOrder(t *testing.T) {
	s := at(t, sharedServer.URL()).using(releaseBinary)
	holder, log := s.hold(unhurried...), s.file("", 0o644)
	var waiters []*testkit.Process
	var want []string
	for i := range 100 {
		want = append(want, strconv.Itoa(i))
		p := s.with("LABEL="+want[i]).start("--ttl", "1h", "--wait", "forever", "--", probe, "work", log, "1ms")
		p.Stderr.Await(fmt.Sprintf("waiting (place %d): %q is held by", i+1, s.key))
		waiters = append(waiters, p)
	}
	holder.Finish()
	for _, p := range waiters {
		equal(t, "lines on stderr", strings.Count(p.ExpectExit(0).Stderr.All(), "\n"), 1)
	}
	equal(t, "the order", fmt.Sprint(s.expectOrderlyWork(log)), fmt.Sprint(want))
}

func TestAThousandWaitersAreAllServed(t *testing.T) {
	s := at(t, sharedServer.URL()).using(releaseBinary)
	holder, log := s.hold(), s.file("", 0o644)
	crowd := s.with("LOG=" + log).script(`for i in $(seq 1000); do
		"$RUN" -q -k "$KEY" --wait forever -- "$PROBE" work "$LOG" 0s >/dev/null &
	done; wait`)
	testkit.Eventually(t, "a full queue", func() bool { return sharedServer.Do("zcard", lock.Keys(s.key)[3]) == "1000" })
	holder.Finish()
	equal(t, "stderr", crowd.ExpectExit(0).Stderr.All(), "")
	equal(t, "jobs", len(s.expectOrderlyWork(log)), 1000)
}

func TestHandOverNeedsNoPolling(t *testing.T) {
	s, server := own(t)
	holder, first, second := s.hold(unhurried...), s.queue(unhurried...), s.queue(unhurried...)
	before := scriptCalls(server)
	holder.Finish()
	ready(first).Finish()
	ready(second).Finish()
	equal(t, "script calls, one for each release", scriptCalls(server)-before, 3)
}

func TestCallerThatDoesNotWaitNeverJumpsTheQueue(t *testing.T) {
	s := shared(t)
	sharedServer.Do("set", s.key, "foreign")
	waiter := s.queue(unhurried...)
	freeze(t, waiter)
	sharedServer.Do("del", s.key)
	s.expectBusy()
	waiter.Signal(syscall.SIGCONT)
	ready(waiter).Finish()
}

func TestWaitersThatLeaveCostNothing(t *testing.T) {
	s := shared(t)
	holder := s.hold(unhurried...)
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		p := s.queue(unhurried...)
		p.Signal(sig)
		p.ExpectExit(128 + int(sig))
	}
	s.expect(75, "gave up", "--ttl", "1h", "--wait", "0.3", "--", "true")
	equal(t, "places left", sharedServer.Do("zcard", lock.Keys(s.key)[3]), "0")

	for range 3 {
		s.queue(unhurried...).Kill()
	}
	survivor := s.queue(unhurried...)
	equal(t, "waiters in the status", len(s.status().Waiters), 1)
	holder.Finish()
	ready(survivor).Finish()
}

func TestSuspendedWaiterNeverActsOnAStaleGrant(t *testing.T) {
	s := shared(t)
	holder, sleeper := s.hold(), s.queue("--ttl", "2s")
	next := s.queue(unhurried...)
	freeze(t, sleeper)
	holder.Finish()
	successor := ready(next)

	before := len(s.status().Waiters)
	sleeper.Signal(syscall.SIGCONT)
	testkit.Eventually(t, "the sleeper to queue again", func() bool { return len(s.status().Waiters) > before || !sleeper.IsRunning() })
	equal(t, "the sleeper's output", sleeper.Stdout.String(), "")
	successor.Finish()
	if woken := ready(sleeper); woken.fence <= successor.fence {
		t.Fatalf("fence %d came after %d", woken.fence, successor.fence)
	}
}

func TestGrantThatArrivesAfterItsLeaseIsNotUsed(t *testing.T) {
	s, link := shared(t), testkit.StartProxy(t, sharedServer.Addr)
	s.expectFree() // the server has the script
	link.Delay(500 * time.Millisecond)
	p := s.via(link.Addr).start("--ttl", "200ms", "--", "echo", "ran")
	if code := p.Wait(); code != 69 || p.Stdout.All() != "" {
		t.Fatalf("exit %d: %s%s", code, p.Stdout, p.Stderr)
	}
}

func TestQueueMovesAsACrashedHoldersLeaseEnds(t *testing.T) {
	t.Parallel()
	for _, deadHeads := range []int{0, 1} {
		t.Run(fmt.Sprint(deadHeads, " dead heads"), func(t *testing.T) {
			s := shared(t)
			holder := s.hold("--ttl", "2s")
			doomed := []*testkit.Process{holder.Process}
			for range deadHeads {
				doomed = append(doomed, s.queue(unhurried...))
			}
			next := s.queue(unhurried...)
			for _, p := range doomed {
				p.Kill()
			}
			crashed := time.Now()
			ready(next)
			within(t, ttl+time.Second, crashed, "the hand-over")
			equal(t, "the crashed run has no exit code", s.status().LastRun.ExitCode, nil)
		})
	}
}

func TestWaiterReportsAndWaitsOutAnOutage(t *testing.T) {
	s, server := own(t)
	server.Kill()
	p := s.launch("--wait", "forever")
	p.Stderr.Await("waiting for \"" + s.key + "\": Redis is unavailable")
	server.Start()
	equal(t, "lines on stderr", strings.Count(ready(p).Finish().Stderr.All(), "\n"), 1)
}
