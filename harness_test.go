package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// With longTTL nobody looks at the lock unasked, so whatever happens was announced.
var longTTL = []string{"--ttl", "1h"}

// ttl is short enough to wait out, and long enough for a busy machine.
const ttl = 2 * time.Second

var (
	binary        string // with the race detector, if the tests have it
	releaseBinary string // for crowds, and where start-up time matters
	probe         string
	sharedServer  *testkit.Server // for tests that do it no harm
	kit           testkit.Program // owns what outlives any one test
	keyCount      atomic.Int64
)

func TestMain(m *testing.M) {
	defer kit.Close()
	sharedServer = testkit.StartServer(&kit)
	probe = testkit.BuildProbe(&kit)
	if given := os.Getenv("TEST_BINARY"); given != "" {
		// A copy, since some tests open the program's directory to other users.
		program, err := os.ReadFile(given)
		testkit.Must(&kit, err)
		binary = filepath.Join(kit.TempDir(), "redlock-run")
		testkit.Must(&kit, os.WriteFile(binary, program, 0o755))
		releaseBinary = binary
	} else {
		binary, releaseBinary = testkit.BuildUnderTest(&kit), testkit.BuildRelease(&kit)
	}
	m.Run()
}

// client runs redlock-run on one key, as the users of one host do.
type client struct {
	testing.TB
	key     string
	env     []string
	binary  string
	log     string            // of `probe work`, which shows any overlap between the lock's jobs
	servers []*testkit.Server // that hold the key, if the test has them to itself
}

// onSharedServer returns a new lock on the shared server, for a parallel test.
func onSharedServer(t *testing.T) *client {
	t.Parallel()
	return newClient(t, sharedServer.URL())
}

// onOwnServer returns a new lock on a server of its own, for a parallel test.
func onOwnServer(t *testing.T, config ...string) (*client, *testkit.Server) {
	t.Parallel()
	server := testkit.StartServer(t, config...)
	return clientOf(t, server), server
}

// clientOf returns a new lock on one server, or on a quorum of several.
func clientOf(t testing.TB, servers ...*testkit.Server) *client {
	c := newClient(t, testkit.Addrs(servers)...)
	c.servers = servers
	return c
}

// newClient returns a new lock at the URLs.
func newClient(t testing.TB, urls ...string) *client {
	c := &client{TB: t, key: fmt.Sprint("job-", keyCount.Add(1)), binary: binary}
	c.log = c.writeFile("", 0o666)
	return c.withRedis(urls...)
}

// withRedis returns the same lock, reached through other URLs.
func (c *client) withRedis(urls ...string) *client {
	return c.withEnv("REDLOCK_REDIS=" + strings.Join(urls, " "))
}

func (c *client) withEnv(env ...string) *client {
	other := *c
	other.env = slices.Concat(c.env, env)
	return &other
}

// withCertificate trusts the certificate's CA, and presents the certificate.
func (c *client) withCertificate(certificate testkit.Certificate) *client {
	return c.withEnv("REDLOCK_TLS_CA="+certificate.CA, "REDLOCK_TLS_CERT="+certificate.Cert, "REDLOCK_TLS_KEY="+certificate.Key)
}

func (c *client) withBinary(binary string) *client {
	other := *c
	other.binary = binary
	return &other
}

func (c *client) withKey(key string) *client {
	other := *c
	other.key = key
	return &other
}

// withKeySuffix returns a lock that sorts after this one.
func (c *client) withKeySuffix(suffix string) *client { return c.withKey(c.key + suffix) }

// command runs any program, with $RUN, $KEY, $PROBE and $LOG set for scripts.
func (c *client) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = testkit.Env(slices.Concat([]string{"RUN=" + c.binary, "KEY=" + c.key, "PROBE=" + probe, "LOG=" + c.log}, c.env)...)
	return cmd
}

// startRaw starts redlock-run with exactly these arguments.
func (c *client) startRaw(args ...string) *testkit.Process {
	c.Helper()
	return testkit.Start(c, c.command(c.binary, args...))
}

// start starts redlock-run on the client's key.
func (c *client) start(args ...string) *testkit.Process {
	c.Helper()
	return c.startRaw(append([]string{"--key", c.key}, args...)...)
}

func (c *client) startScript(text string) *testkit.Process {
	c.Helper()
	return testkit.Start(c, c.command("bash", "-c", text))
}

// expectExit runs redlock-run to its end. Its stderr must contain the text.
func (c *client) expectExit(code int, text string, args ...string) *testkit.Process {
	c.Helper()
	p := c.start(args...).ExpectExit(code)
	contains(c, p.Stderr.All(), text)
	return p
}

// mustRun runs redlock-run to its end, and returns its stdout.
func (c *client) mustRun(args ...string) string {
	c.Helper()
	return strings.TrimSpace(c.start(args...).ExpectExit(0).Stdout.All())
}

func (c *client) expectFree() { c.Helper(); c.mustRun("--", "true") }
func (c *client) expectBusy() { c.Helper(); c.expectExit(75, c.key, "--", "true") }

// expectBusyOrSlotted also takes the usage error that a caller with no --slots gets from a lock that has them.
func (c *client) expectBusyOrSlotted() {
	c.Helper()
	if code := c.start("--", "true").Wait(); code != 75 && code != 64 {
		c.Fatalf("an exclusive caller of a held lock exited %d", code)
	}
}

// expectSkip calls for a period that has had its run.
func (c *client) expectSkip(flags ...string) {
	c.Helper()
	equal(c, "the output of a run that is not due", c.mustRun(append(flags, "--", "echo", "it ran again")...), "")
}

// job is a wrapper whose probe has started.
type job struct {
	*testkit.Process
	pid         int
	token, slot string
	fence       int64
}

// expectLeaseRunsOut waits for the wrapper to say so, and to end. With a job that ignores TERM, it
// has a twentieth of the TTL between sending KILL and being killed itself, which a busy machine can miss.
func (j job) expectLeaseRunsOut(cause string) {
	j.Stderr.Await("could not be renewed in time")
	j.Stderr.Await(cause)
	if j.Status().Signal() != syscall.SIGKILL {
		j.ExpectExit(76)
	}
}

// hold returns once a job holds the lock. It runs until Finish.
func (c *client) hold(flags ...string) job {
	c.Helper()
	return awaitJob(c.startProbe(flags...))
}

func (c *client) startProbe(flags ...string) *testkit.Process {
	c.Helper()
	return c.start(append(flags, "--", probe, "hold")...)
}

// queue returns once a job is waiting for the lock.
func (c *client) queue(flags ...string) *testkit.Process {
	c.Helper()
	return awaitQueued(c.startProbe(append(flags, "--wait", "forever")...))
}

func awaitQueued(p *testkit.Process) *testkit.Process {
	p.Stderr.Await("waiting")
	return p
}

func awaitJob(p *testkit.Process) job {
	j := job{Process: p}
	_, _ = fmt.Sscan(p.Await("ready"), &j.pid, &j.token, &j.fence, &j.slot) // there may be no slot
	return j
}

// writeFile creates a temporary file.
func (c *client) writeFile(content string, mode os.FileMode) string {
	c.Helper()
	path := filepath.Join(c.TempDir(), "file")
	syscall.ForkLock.RLock() // a child that another test forks now would keep it open, and so unfit to run
	err := os.WriteFile(path, []byte(content), mode)
	syscall.ForkLock.RUnlock()
	testkit.Must(c, err)
	return path
}

func (c *client) readLines(path string) []string {
	c.Helper()
	return strings.FieldsFunc(testkit.Read(c, path), func(r rune) bool { return r == '\n' })
}

// awaitRenewals returns once the lock has been renewed past the given time from now.
func awaitRenewals(t testing.TB, server *testkit.Server, key string, d time.Duration) {
	t.Helper()
	goal := time.Now().Add(d + ttl)
	testkit.Eventually(t, "the lease to be renewed", func() bool {
		asked := time.Now()
		left, _ := server.Try("pttl", key)
		ms, _ := strconv.Atoi(left)
		return ms > 0 && asked.Add(time.Duration(ms)*time.Millisecond).After(goal)
	})
}

// procFile is empty for a process that has ended, and on a system with no /proc.
func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func isAlive(pid int) bool {
	if stat := procFile(pid, "stat"); stat != "" {
		return !strings.Contains(stat, ") Z ")
	}
	return syscall.Kill(pid, 0) == nil
}

// suspend returns once the process has stopped; until then, some of its threads run on.
func suspend(t testing.TB, p *testkit.Process) {
	t.Helper()
	p.Signal(syscall.SIGSTOP)
	testkit.Eventually(t, "a process to stop", func() bool {
		stat := procFile(p.PID(), "stat")
		return stat == "" || strings.Contains(stat, ") T ")
	})
}

func awaitDeath(t testing.TB, pid int) {
	t.Helper()
	testkit.Eventually(t, "a process to die", func() bool { return !isAlive(pid) })
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func expectWithin(t testing.TB, limit time.Duration, since time.Time, what string) {
	t.Helper()
	if took := time.Since(since); took > limit {
		t.Fatalf("%s took %v, more than %v", what, took, limit)
	}
}

func expectLaterFence(t testing.TB, later, earlier job) {
	t.Helper()
	if later.fence <= earlier.fence {
		t.Fatalf("fence %d came after %d", later.fence, earlier.fence)
	}
}

func callsOf(server *testkit.Server, command string) int {
	calls, _ := server.CommandStats(regexp.QuoteMeta(command))
	return calls
}

func scriptCalls(server *testkit.Server) int { return callsOf(server, "evalsha") }
