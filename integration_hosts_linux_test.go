//go:build tier2

package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// TEST_RUNS is how often each cell is tried.
func TestTier2NoStepOverlapsTheNextHolder(t *testing.T) {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("TEST_RUNS"), "2"))
	testkit.Must(t, err)
	users := map[string]*syscall.Credential{"root": nil, "nobody": testkit.OrdinaryUser()}
	overlaps := map[string]*atomic.Int64{}
	var running sync.WaitGroup
	turns := make(chan struct{}, 20)
	for runnerName, runner := range stepRunners {
		for stepName, step := range steps {
			for userName, user := range users {
				for sigName, sig := range killOrStop {
					cell, count := strings.Join([]string{runnerName, stepName, userName, sigName}, ", "), new(atomic.Int64)
					overlaps[cell] = count
					for range runs {
						turns <- struct{}{}
						running.Go(func() {
							defer func() { <-turns }()
							t.Run(cell, func(t *testing.T) {
								if overlapsWhenSignalled(newClient(t, sharedServer.URL()), user, runner, step, sig) {
									count.Add(1)
									t.Error("a step overlapped the next holder")
								}
							})
						})
						time.Sleep(25 * time.Millisecond) // a stampede of starts would outlast the leases
					}
				}
			}
		}
	}
	running.Wait()
	for _, cell := range slices.Sorted(maps.Keys(overlaps)) {
		t.Logf("%s: %d of %d", cell, overlaps[cell].Load(), runs)
	}
}

// cgroup is a control group that a test has made.
type cgroup struct {
	testing.TB
	dir        string
	isVersion1 bool
}

func newCgroup(t testing.TB, controller string) cgroup {
	root := "/sys/fs/cgroup"
	_, err := os.Stat(filepath.Join(root, controller, "tasks"))
	if err == nil {
		root = filepath.Join(root, controller)
	}
	g := cgroup{TB: t, isVersion1: err == nil}
	g.dir, err = os.MkdirTemp(root, "redlock-run-")
	testkit.Must(t, err)
	t.Cleanup(func() {
		testkit.Eventually(t, "the control group to empty", func() bool {
			for _, pid := range g.members() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			return os.Remove(g.dir) == nil
		})
	})
	return g
}

func (g cgroup) set(file, value string) {
	testkit.Must(g, os.WriteFile(filepath.Join(g.dir, file), []byte(value), 0))
}

// limitCPU takes microseconds in each 100 ms.
func (g cgroup) limitCPU(quota string) {
	g.set(map[bool]string{true: "cpu.cfs_quota_us", false: "cpu.max"}[g.isVersion1], quota)
}

func (g cgroup) members() (pids []int) {
	text, _ := os.ReadFile(filepath.Join(g.dir, "cgroup.procs"))
	for word := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}

// wrap runs $JOB under the client's lock, with the wrapper in the group.
func (g cgroup) wrap(c *client, flags string) *testkit.Process {
	return c.withBinary(releaseBinary).startScript(fmt.Sprintf(`echo $$ >%s/cgroup.procs; exec "$RUN" -k "$KEY" %s -c "$JOB"`, g.dir, flags))
}

func TestTier2JobThatFillsPidsMaxCannotCrashItsGuards(t *testing.T) {
	// It fills the limit from its first moment, and takes any place that comes free.
	const job = `exec perl -MPOSIX -e '$| = 1; until (0) {
		$pid = fork; if (!defined $pid) { print "ready\n" unless $full++; select undef, undef, undef, 0.001 }
		elsif (!$pid) { setsid; sleep 100; exit } }'`
	for name, sig := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL, "STOP": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			c, g := onSharedServer(t), newCgroup(t, "pids")
			g.set("pids.max", "40")
			holder := awaitJob(g.wrap(c.withEnv("JOB="+job), "--ttl 2s"))
			awaitRenewals(t, sharedServer, c.key, ttl)
			holder.Signal(sig)
			c.mustRun("--wait", "1m", "--", "true")
			equal(t, "the job lives", slices.ContainsFunc(g.members(), func(pid int) bool { return isPerl(pid) && canRun(pid) }), false)
			equal(t, "stderr", holder.Stderr.All(), "")
		})
	}
}

func TestTier2WatcherHasItsThreadsBeforeAJobCanFillPidsMax(t *testing.T) {
	c, g := onSharedServer(t), newCgroup(t, "pids")
	g.set("pids.max", "40")
	// A watcher names itself as it takes them. The shell's own commands look sooner than any program could.
	const job = `for list in /proc/$PPID/task/*/children; do read children <$list
		for child in $children; do read name </proc/$child/comm; echo $name; done; done`
	for range 20 {
		contains(t, g.wrap(c.withEnv("JOB="+job), "").ExpectExit(0).Stdout.All(), "redlock-watcher")
	}
}

func isPerl(pid int) bool { return procFile(pid, "comm") == "perl\n" }

// canRun is false for a process that has been killed, even if it has had no CPU to die with.
func canRun(pid int) bool {
	var pending uint64
	_, field, _ := strings.Cut(procFile(pid, "status"), "ShdPnd:")
	_, err := fmt.Sscanf(strings.TrimSpace(field), "%x", &pending)
	return err == nil && pending&(1<<(syscall.SIGKILL-1)) == 0 && isAlive(pid)
}

// starve returns once the job's processes are all busy, and share a tenth of a CPU with the wrapper.
func starve(c *client, spinners int, lease time.Duration) (job, cgroup) {
	g := newCgroup(c, "cpu")
	holder := awaitJob(g.wrap(c.withEnv(fmt.Sprintf(`JOB=exec perl -e '$| = 1; for (1..%d) { fork or do { <STDIN>; alarm 120; 1 while 1 } }
		print "ready\n"; sleep 100'`, spinners)), "--ttl "+lease.String()))
	g.limitCPU("10000")
	holder.Stdin.Close()
	return holder, g
}

func TestTier2JobThatStarvesItsWrapperIsDeadBeforeItsLockPassesOn(t *testing.T) {
	c := onSharedServer(t)
	_, g := starve(c, 500, 10*time.Second)
	c.mustRun("--wait", "1m", "--", "true")
	alive := slices.DeleteFunc(g.members(), func(pid int) bool { return !isPerl(pid) || !canRun(pid) })
	equal(t, "processes that can still run", len(alive), 0)
}

func TestTier2StarvedWrapperThatRenewsKeepsItsJob(t *testing.T) {
	const lease = 20 * time.Second
	c := onSharedServer(t)
	holder, _ := starve(c, 20, lease) // with 60 it may not get to renew, and must then stop the job
	awaitRenewals(t, sharedServer, c.key, 2*lease-ttl)
	equal(t, "the wrapper lives", holder.IsRunning(), true)
	equal(t, "stderr", holder.Stderr.String(), "")
}

func TestTier2Arm64BuildRunsAJobUnderQemu(t *testing.T) {
	t.Setenv("GOARCH", "arm64")
	emulated := testkit.BuildRelease(t)
	c := newClient(t, sharedServer.URL())
	start := func(args ...string) *testkit.Process {
		return testkit.Start(t, c.command("qemu-aarch64", append([]string{emulated, "-k", c.key}, args...)...))
	}
	equal(t, "stdout", start("-c", "echo ran; exit 3").ExpectExit(3).Stdout.All(), "ran\n")
	start("--local", t.TempDir(), "--", "true").ExpectExit(0)

	holder := awaitJob(start("--kill-after", "0.1", "-c", detachedWork+"; exec sleep 100"))
	rival := c.queueRival()
	holder.Signal(syscall.SIGTERM)
	holder.ExpectExit(143)
	c.expectRunsAlone(rival)
}

func TestTier2UnderGVisorAKilledWrapperTakesItsWholeJob(t *testing.T) {
	c := onSharedServer(t).withBinary(releaseBinary)
	const script = `"$RUN" doctor -r 127.0.0.1:1
		exec 3<&0; "$RUN" --local /tmp -k job -c "$JOB" <&3 & until [ -s "$LOG" ]; do sleep 0.01; done
		kill -9 $!; "$RUN" --local /tmp -k job --wait 1m -- "$PROBE" work "$LOG" 0s; cat "$LOG"`
	// Given a network, `runsc do` would change this machine's routing.
	p := testkit.Start(t, c.withEnv("JOB=sleep 100 & "+detachedWork+"; wait").command("unshare", "--net",
		"runsc", "--network=none", "--ignore-cgroups", "--root", t.TempDir(), "do", "bash", "-c", script))
	output := p.ExpectExit(0).Stdout.All()
	contains(t, output, "the kernel is no second line")
	equal(t, "jobs", strings.Count(output, "ready"), 2)
	equal(t, "the old job overlapped the next", strings.Contains(output, "OVERLAP"), false)
}

// What that costs in CPU time is a row of the benchmark.
func TestTier2GuardingAnIdleJobTakesFewSystemCalls(t *testing.T) {
	const settling, window = 15 * time.Second, 20 * time.Second
	old := newClient(t, sharedServer.URL()).withBinary(oldBinary()).hold()
	holder := newClient(t, sharedServer.URL()).withBinary(releaseBinary).hold()
	watcher := watcherOf(t, holder.PID())
	time.Sleep(settling)
	oldBefore, before := readsAndWrites(t, old.PID()), readsAndWrites(t, holder.PID(), watcher)
	time.Sleep(window)
	oldMade, made := readsAndWrites(t, old.PID())-oldBefore, readsAndWrites(t, holder.PID(), watcher)-before
	if made >= oldMade*3/8 {
		t.Errorf("it made %d reads and writes in %v; 0.1.0 made %d", made, window, oldMade)
	}
	old.Finish()
	holder.Finish()
}

func readsAndWrites(t *testing.T, pids ...int) (total int) {
	for _, pid := range pids {
		var reads, writes int
		_, counts, _ := strings.Cut(procFile(pid, "io"), "syscr:")
		_, err := fmt.Sscanf(counts, "%d\nsyscw: %d", &reads, &writes)
		testkit.Must(t, err)
		total += reads + writes
	}
	return total
}
