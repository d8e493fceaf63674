package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// Every process of a job is found and stopped, wherever it has gone.

var (
	// Each runs $STEP again and again, in a new process group.
	stepRunners = map[string]string{
		"timeout":      `for i in 1 2 3 4; do timeout 100 $STEP; done`,
		"setsid":       `for i in 1 2 3 4; do setsid -w $STEP; done`,
		"bash -m":      `bash -mc 'for i in 1 2 3 4; do $STEP & wait $!; done'`,
		"GNU parallel": `parallel --will-cite -u -j1 -N0 "$STEP" ::: 1 2 3 4`,
	}
	steps = map[string]string{
		"plain":       `exec "$PROBE" work "$LOG" 3s`,
		"env -i":      `exec env -i "$PROBE" work "$LOG" 3s`,
		"double fork": `(setsid "$PROBE" work "$LOG" 3s &) | cat`,
	}
)

// overlapsWhenSignalled signals the wrapper at a random moment of a job made of steps.
func overlapsWhenSignalled(c *client, user *syscall.Credential, stepRunner, step string, sig syscall.Signal) bool {
	c = c.withBinary(releaseBinary)
	script := c.writeFile(step, 0o644)
	testkit.ShareWithAllUsers(c, releaseBinary, probe, script, c.log, filepath.Dir(c.log))
	cmd := c.withEnv("STEP=sh "+script, "HOME="+filepath.Dir(c.log)).command(releaseBinary, "-k", c.key, "--ttl", "2s", "-c", stepRunner)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	holder := awaitJob(testkit.Start(c, cmd))
	rival := c.withEnv("LABEL=next").queueRival()
	time.Sleep(rand.N(3500 * time.Millisecond)) // the moment
	holder.Signal(sig)
	rival.ExpectExit(0)
	holder.Stdout.All() // whatever outlived the wrapper has had its chance to overlap
	// While a job is being killed, one of its steps may meet another. Only the next holder must meet none.
	lines := c.readLines(c.log)
	last := len(lines) - 1
	hasOverlapped := !strings.HasSuffix(lines[last], " next") || lines[last-1] == "OVERLAP"
	if hasOverlapped {
		c.Logf("fences, each after its OVERLAP if it met one: %q", lines)
	}
	return hasOverlapped
}

func TestStepsInNewGroupsNeverOverlapTheNextHolder(t *testing.T) {
	t.Parallel()
	for _, runner := range []string{"timeout", "setsid", "bash -m"} {
		for name, sig := range killOrStop {
			t.Run(runner+"/"+name, func(t *testing.T) {
				equal(t, "overlapped", overlapsWhenSignalled(onSharedServer(t), testkit.OrdinaryUser(), stepRunners[runner], steps["double fork"], sig), false)
			})
		}
	}
}

func TestJobIsGuardedFromItsFirstMoment(t *testing.T) {
	t.Parallel()
	// The first thing that the job does is to leave its group, and signal its wrapper from there.
	const job = `exec setsid -fw sh -c "echo signalling \$\$; kill -$SIGNAL $TARGET$PPID; exec sleep 100"`
	for name, sig := range map[string][]string{
		"killed":           {"SIGNAL=KILL"},
		"frozen":           {"SIGNAL=STOP"},
		"its group killed": {"SIGNAL=KILL", "TARGET=-"},
		"its group frozen": {"SIGNAL=STOP", "TARGET=-"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for range 3 { // a slow start may miss the moment
				c := newClient(t, sharedServer.URL()).withBinary(releaseBinary).withEnv(sig...)
				work, _ := strconv.Atoi(c.start("--ttl", "2s", "-c", job).Await("signalling"))
				c.mustRun("--wait", "1m", "--", "true")
				equal(t, "the job lives", isAlive(work), false)
			}
		})
	}
}

func TestWorkWhoseLimitsWereResetIsMarkedAgain(t *testing.T) {
	c := onSharedServer(t)
	p := c.withEnv("JOB="+detachesOnInput).start("--ttl", "2s", "--", "bash", "-c", `ulimit -Sx unlimited; echo reset $$; eval "$JOB"`) // as su does
	shell, _ := strconv.Atoi(p.Await("reset"))
	isMarked := regexp.MustCompile(`Max file locks +\d`)
	testkit.Eventually(t, "a new mark", func() bool { return isMarked.MatchString(procFile(shell, "limits")) })
	detachWork(t, p, p.PID())
	p.Kill()
	c.expectRunsAlone(c.start("--wait", "1m", "--", probe, "work", c.log, "0s"))
}

func TestMoreGroupsThanDescriptorsAreAllStopped(t *testing.T) {
	const groups, limit = 100, 64
	c := onSharedServer(t)
	p := c.startScript(fmt.Sprintf(`ulimit -n %d; exec "$RUN" -k "$KEY" -c 'for i in $(seq %d); do setsid sleep 100 & done; echo ready $$; wait'`, limit, groups))
	members := childrenOf(awaitJob(p).pid)
	equal(t, "groups", len(members), groups)
	awaitTripwires(t, p.PID(), limit/8)
	c.mustRun("release", "--force")
	equal(t, "some live", slices.ContainsFunc(members, isAlive), false)
	p.ExpectExit(76)
}

func TestCleanUpReachesEveryDescendant(t *testing.T) {
	t.Parallel()
	for name, script := range descendants {
		t.Run(name, func(t *testing.T) {
			c := onSharedServer(t)
			holder := awaitJob(c.withEnv("BEATS="+c.writeFile("", 0o644)).start("--kill-after", "0.2", "-c", script))
			holder.Signal(syscall.SIGTERM)
			holder.ExpectExit(143)
			equal(t, "the grandchild lives", isAlive(holder.pid), false)
		})
	}
}
