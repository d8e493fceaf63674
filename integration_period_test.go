package main

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// The extremes of jitter, and calendars, are tested on a simulated clock in package lock.
func TestTwentyTicksFromFiveCallersGiveTwentyRuns(t *testing.T) {
	const period = time.Second
	c := onSharedServer(t).withBinary(releaseBinary)
	c.expectFree() // the first use of a name may pause
	random := rand.New(rand.NewPCG(3, 4))
	var callers []*testkit.Process
	begin := time.Now()
	for tick := range 20 {
		// The first run sets the phase. Starting it mid-range leaves room for a slow machine.
		var earliest time.Duration
		if tick == 0 {
			earliest = period / 4
		}
		offset := earliest
		for caller := range 5 {
			offset += time.Duration(random.Int64N(int64(period*4/10-offset)/int64(5-caller) + 1))
			if caller == 4 {
				offset = period * 4 / 10
			}
			time.Sleep(time.Until(begin.Add(time.Duration(tick)*period + offset)))
			callers = append(callers, c.start("--once-per", "1s", "--", probe, "work", c.log, "10ms"))
		}
	}
	for _, p := range callers {
		p.ExpectExit(0)
	}
	equal(t, "runs", len(c.expectRisingFences(c.log)), 20)
}

func TestCallingTenTimesPerPeriodGivesOneRunPerPeriod(t *testing.T) {
	c := onSharedServer(t).withBinary(releaseBinary)
	c.expectFree() // the first use of a name may pause
	var runs []time.Time
	for tick := time.Tick(100 * time.Millisecond); len(runs) < 8; <-tick {
		asked := time.Now()
		if c.mustRun("--once-per", "1s", "--", "echo", "ran") == "ran" {
			runs = append(runs, asked)
		}
	}
	// The second run comes half a period after the first, and each later one a period on.
	if span := runs[7].Sub(runs[0]); span < 6*time.Second || span > 7500*time.Millisecond {
		t.Fatalf("eight runs took %v", span)
	}
}

func TestThirtyHostsRunItOnceAndSendNoMail(t *testing.T) {
	expectOneSilentRun(newClient(t, sharedServer.URL()), 30, "--once-per", "1h")
}

func expectOneSilentRun(c *client, hosts int, schedule ...string) {
	var callers []*testkit.Process
	for range hosts {
		callers = append(callers, c.withBinary(releaseBinary).start(slices.Concat(schedule, []string{"--", probe, "work", c.log, "10ms"})...))
	}
	for _, p := range callers {
		equal(c, "stderr", p.ExpectExit(0).Stderr.All(), "")
	}
	equal(c, "runs", len(c.expectRisingFences(c.log)), 1)
}

func TestLateSkipSaysWhoRanItAndWhenItIsDue(t *testing.T) {
	c := onSharedServer(t)
	c.mustRun("--once-per", "8s", "--", "true")
	testkit.Eventually(t, "the skip to be reported", func() bool {
		p := c.start("--once-per", "8s", "--wait", "1h", "--", "true").ExpectExit(0)
		if p.Stderr.All() != "" {
			contains(t, p.Stderr.All(), "skipping", ", true) 2s ago", "next due at 20")
		}
		time.Sleep(100 * time.Millisecond)
		return p.Stderr.All() != ""
	})
}

func TestCrashCountsAsFailure(t *testing.T) {
	c := onSharedServer(t)
	c.hold("--once-per", "1h", "--ttl", "2s").Kill()
	c.expectExit(75, "and failed", "--once-per", "1h", "--", "true")
	awaitValue(c, sharedServer, "") // the lease ends
	c.expectExit(75, "and failed", "--once-per", "1h", "--", "true")
}

func TestDuenessIsCheckedAtHandOver(t *testing.T) {
	c := onSharedServer(t)
	holder, first, second := c.hold(), c.queue("--once-per", "1h"), c.queue("--once-per", "1h", "--ttl", "1h")
	holder.Finish()
	awaitJob(first)
	equal(t, "the second's output", second.ExpectExit(0).Stdout.All(), "")
}

func TestGrantThatStartedNoJobGivesThePeriodBack(t *testing.T) {
	c := onSharedServer(t)
	holder, sleeper := c.hold(), c.queue("--once-per", "1h", "--ttl", "2s")
	suspend(t, sleeper)
	holder.Finish()
	awaitValue(c, sharedServer, "") // the grant lapses
	sleeper.Signal(syscall.SIGCONT)
	awaitJob(sleeper).Finish()
}
