package main

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// These helpers run jobs that all work on the client's log, which shows any overlap.
// They know only what users do, so they judge any version of the program.

// reconnectLag is how far a holder falls behind its rivals when it loses the race to reconnect.
const reconnectLag = 300 * time.Millisecond

// startWorker starts a job that runs until Finish. It takes a second to stop, which is when an overlap could happen.
func (c *client) startWorker(flags ...string) *testkit.Process {
	c.Helper()
	const work = `trap '' TERM; exec "$PROBE" work "$LOG" stdin`
	return c.start(append(flags, "--kill-after", "1s", "-c", work)...)
}

// holdWorker returns once such a job runs.
func (c *client) holdWorker(flags ...string) job {
	c.Helper()
	return awaitJob(c.startWorker(flags...))
}

// startRival starts a short job that waits for as long as it takes.
func (c *client) startRival(flags ...string) *testkit.Process {
	c.Helper()
	return c.start(append(flags, "--wait", "forever", "--", probe, "work", c.log, "10ms")...)
}

// queueRival returns once such a job waits.
func (c *client) queueRival(flags ...string) *testkit.Process {
	c.Helper()
	return awaitQueued(c.startRival(flags...))
}

// startNewcomers tries one short job after another, none of which waits, until stop.
func (c *client) startNewcomers() (stop func()) {
	done := make(chan struct{})
	var sender sync.WaitGroup
	program := c.binary
	if program == binary {
		program = releaseBinary
	}
	sender.Go(func() {
		for {
			newcomer := c.command(program, "-k", c.key, "--", probe, "work", c.log, "10ms")
			output, _ := newcomer.CombinedOutput()
			if code := newcomer.ProcessState.ExitCode(); !slices.Contains([]int{0, 69, 75, 76}, code) {
				c.Errorf("a newcomer exited %d: %s", code, output)
			}
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); sender.Wait() })
	c.Cleanup(stop)
	return stop
}

func (c *client) expectNoOverlap() {
	c.Helper()
	if slices.Contains(c.readLines(c.log), "OVERLAP") {
		c.Fatalf("two jobs ran at once")
	}
}

// expectRunsAlone is for a rival of work that logs no fence.
func (c *client) expectRunsAlone(rival *testkit.Process) {
	c.Helper()
	rival.ExpectExit(0)
	c.expectNoOverlap()
}

// runsFor reports whether the holder runs for all of d. A job that outlasts its TTL has been renewed.
func (c *client) runsFor(holder job, d time.Duration) (isRunning bool) {
	c.Helper()
	for end := time.Now().Add(d); time.Now().Before(end) && holder.IsRunning(); time.Sleep(20 * time.Millisecond) {
		c.expectNoOverlap()
	}
	c.expectNoOverlap()
	return holder.IsRunning()
}

// expectSurvives ends the holder, once it has run undisturbed for d. Then the rivals must get their turns.
func (c *client) expectSurvives(holder job, d time.Duration, rivals ...*testkit.Process) {
	c.Helper()
	if !c.runsFor(holder, d) {
		c.Fatalf("a healthy job was stopped (%d): %s", holder.Wait(), holder.Stderr)
	}
	holder.Finish()
	c.expectAllRun(rivals...)
}

// expectNeverOverlapped is for faults that may cost the holder its lock, but must never give it company.
func (c *client) expectNeverOverlapped(holder job, d time.Duration, rivals ...*testkit.Process) {
	c.Helper()
	c.runsFor(holder, d)
	_ = holder.Stdin.Close()
	if code := holder.Wait(); code != 0 && code != 76 {
		c.Fatalf("the holder exited %d: %s", code, holder.Stderr)
	}
	c.expectAllRun(rivals...)
}

func (c *client) expectAllRun(rivals ...*testkit.Process) {
	c.Helper()
	for _, rival := range rivals {
		rival.ExpectExit(0)
	}
	c.expectNoOverlap()
	c.expectRisingFences(c.log)
}

// expectCrowdIsServed starts so many short jobs at once. Each must run, and alone. The log must be empty.
func (c *client) expectCrowdIsServed(size int, length string, flags ...string) {
	c.Helper()
	var crowd []*testkit.Process
	for range size {
		crowd = append(crowd, c.start(append(flags, "--wait", "forever", "--", probe, "work", c.log, length)...))
	}
	for _, p := range crowd {
		p.ExpectExit(0)
	}
	equal(c, "jobs", len(c.expectRisingFences(c.log)), size)
}

// startsJob waits until the wrapper has started its probe, or has ended without.
func startsJob(c *client, p *testkit.Process) bool {
	c.Helper()
	isReady := func() bool { return strings.Contains(p.Stdout.String(), "ready") }
	testkit.Eventually(c, "a job to start or be refused", func() bool { return isReady() || !p.IsRunning() })
	return isReady()
}

// expectRisingFences checks the log of `probe work`, and returns the labels in it.
func (c *client) expectRisingFences(log string) (labels []string) {
	c.Helper()
	var previous int64
	for _, line := range c.readLines(log) {
		text, label, _ := strings.Cut(line, " ")
		fence, err := strconv.ParseInt(text, 10, 64)
		if err != nil || fence <= previous {
			c.Fatalf("after fence %d came %q", previous, line)
		}
		previous, labels = fence, append(labels, label)
	}
	return labels
}
