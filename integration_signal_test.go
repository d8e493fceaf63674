package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// withWorker runs a command and a child of it. The child logs its signals to $LOG.
const withWorker = `exec 3<&0; "$PROBE" signals <&3 >"$LOG" & until [ -s "$LOG" ]; do sleep 0.01; done; exec "$PROBE" signals`

func TestEachSignalArrivesOnceWhereItShould(t *testing.T) {
	c := onSharedServer(t)
	holder := awaitJob(c.start("--ttl", "2s", "-c", withWorker))
	awaitRenewals(t, sharedServer, c.key, 0) // the rarer signals are caught only for a job that lasts

	forGroup := []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGWINCH, syscall.SIGTERM}
	forCommand := []syscall.Signal{
		syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGABRT, syscall.SIGVTALRM, syscall.SIGXCPU,
		syscall.SIGIO, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGSYS,
	}
	if runtime.GOOS == "linux" {
		const power, systemdHalt, lastRealTime = 30, 37, 64
		forCommand = append(forCommand, power, systemdHalt, lastRealTime)
	}
	var wantCommand, wantChild []string
	for _, sig := range slices.Concat(forCommand, forGroup) {
		line := fmt.Sprintf("signal %d.", sig)
		holder.Signal(sig)
		holder.Await(line)
		if wantCommand = append(wantCommand, line); slices.Contains(forGroup, sig) {
			wantChild = append(wantChild, line)
			testkit.Eventually(t, line, func() bool { return len(c.readLines(c.log)) > len(wantChild) })
		}
	}
	_, got, _ := strings.Cut(holder.Finish().Stdout.All(), "\n")
	equal(t, "the command's signals", got, strings.Join(wantCommand, "\n")+"\n")
	equal(t, "its child's signals", fmt.Sprint(c.readLines(c.log)[1:]), fmt.Sprint(wantChild))
}

func TestAbortEndsAJobOrAWaitAndFreesTheLock(t *testing.T) {
	c := onSharedServer(t)
	holder := awaitJob(c.start("-c", `ulimit -c 0; echo ready; exec sleep 100`))
	waiter := c.queue()
	waiter.Signal(syscall.SIGABRT)
	equal(t, "the waiter dumped its stacks", strings.Contains(waiter.ExpectExit(134).Stderr.All(), "goroutine"), false)
	holder.Signal(syscall.SIGABRT)
	equal(t, "stderr", holder.ExpectExit(134).Stderr.All(), "")
	c.expectFree()
}

func TestContinueReachesAStoppedCommand(t *testing.T) {
	c := onSharedServer(t)
	p := c.start("-c", "kill -STOP $$; exit 3")
	testkit.Eventually(t, "the job to go on", func() bool {
		p.Signal(syscall.SIGCONT)
		return !p.IsRunning()
	})
	p.ExpectExit(3)
}

func TestSignalEndsTheWaitForARelease(t *testing.T) {
	t.Parallel()
	for name, isJobOverFirst := range map[string]bool{"after the job": true, "that ended the job": false} {
		t.Run(name, func(t *testing.T) {
			c, link := onSharedServer(t), testkit.StartProxy(t, sharedServer.Addr)
			holder := awaitJob(c.withRedis(link.Addr).start("--ttl", "5m", "-c", `trap 'exit 3' TERM; echo ready $$; read x; exit 3`))
			link.Silence()
			if isJobOverFirst {
				holder.Stdin.Close()
				testkit.Eventually(t, "the command to be reaped", func() bool { return syscall.Kill(holder.pid, 0) != nil })
			}
			told := time.Now()
			holder.Signal(syscall.SIGTERM)
			equal(t, "warnings", strings.Count(holder.ExpectExit(3).Stderr.All(), "could not release"), 1)
			expectWithin(t, 6*time.Second, told, "giving up")
		})
	}
}

func TestStopSignalIsWhatStopsAJob(t *testing.T) {
	t.Parallel()
	for spelling, want := range map[string]syscall.Signal{"INT": syscall.SIGINT, "sigusr1": syscall.SIGUSR1, "3": syscall.SIGQUIT} {
		t.Run(spelling, func(t *testing.T) {
			c := onSharedServer(t)
			holder := awaitJob(c.start("--stop-signal", spelling, "--kill-after", "2s", "-c", withWorker))
			c.mustRun("release", "--force")
			_, got, _ := strings.Cut(holder.ExpectExit(76).Stdout.All(), "\n")
			equal(t, "the command's signals", got, fmt.Sprintf("signal %d.\n", want))
			equal(t, "its child's signals", fmt.Sprint(c.readLines(c.log)[1:]), fmt.Sprintf("[signal %d.]", want))
		})
	}
}

func TestNestedJobGetsOneTerm(t *testing.T) {
	c := onSharedServer(t)
	holder := awaitJob(c.start("--kill-after", "2s", "--", binary, "-k", c.key+"-inner", "--", probe, "signals"))
	c.mustRun("release", "--force")
	equal(t, "TERMs", strings.Count(holder.ExpectExit(76).Stdout.All(), "signal 15."), 1)
}

func TestNohupStillWorks(t *testing.T) {
	c := onSharedServer(t)
	holder := c.hold()
	p := awaitQueued(c.startScript(`exec nohup "$RUN" -k "$KEY" --wait 1m -- sh -c 'kill -HUP $$ $PPID; echo survived'`))
	p.Signal(syscall.SIGHUP)
	holder.Finish()
	equal(t, "stdout", p.ExpectExit(0).Stdout.All(), "survived\n")
}

func TestSignalAtAnyMomentLeavesNoOrphanAndNoLock(t *testing.T) {
	c := newClient(t, sharedServer.URL()).withBinary(releaseBinary)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		victim := func() *testkit.Process { return c.start("--wait", "1m", "-c", "sleep 100 & wait") }
		var p *testkit.Process
		var holder job
		if round%2 == 0 {
			p = victim()
		} else {
			holder = c.hold()
			p = awaitQueued(victim())
			holder.Stdin.Close()
		}
		time.Sleep(time.Duration(random.Int64N(int64(6 * time.Millisecond)))) // the moment
		p.Signal(syscall.SIGTERM)
		p.ExpectExit(143).Stdout.All() // an orphan would keep it open
		if holder.Process != nil {
			holder.ExpectExit(0)
		}
		equal(t, "keys left", sharedServer.Do("exists", c.key), "0")
	}
}

func TestShutdownMayTakeManyTTLs(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"the command":  `exec "$PROBE" signals`,
		"a descendant": `exec 3<&0; "$PROBE" signals <&3 & wait`,
	} {
		t.Run(name, func(t *testing.T) {
			c := onSharedServer(t)
			killAfter := map[string]string{"the command": "0.1", "a descendant": "1m"}[name]
			holder := awaitJob(c.start("--ttl", "2s", "--kill-after", killAfter, "-c", script))
			holder.Signal(syscall.SIGTERM)
			holder.Await("signal 15.")
			awaitRenewals(t, sharedServer, c.key, 2*ttl)
			equal(t, "it lives", isAlive(holder.pid), true)

			holder.Stdin.Close()
			holder.Wait()
			equal(t, "TERMs", strings.Count(holder.Stdout.All(), "signal 15."), 1)
			c.expectFree()
		})
	}
}

func TestDeathByASignalIsPassedOn(t *testing.T) {
	c := onSharedServer(t)
	for sig, isRaised := range map[syscall.Signal]bool{
		syscall.SIGINT: true, syscall.SIGTERM: true, syscall.SIGHUP: true,
		syscall.SIGKILL: false, syscall.SIGUSR1: false, syscall.SIGQUIT: false,
	} {
		p := c.expectExit(128+int(sig), "", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$", sig))
		equal(t, "death by "+sig.String(), p.Status().Signaled(), isRaised)
		equal(t, "stderr", p.Stderr.All(), "")
	}
}
