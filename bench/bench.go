package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

// bench is what every row works with.
type bench struct {
	t testkit.T
	options
	stamper string          // job/job.c
	server  *testkit.Server // the product's
	product tool
	tools   []tool // the product and its peers
	report  *report

	// Each returns a program, which it builds on its first call.
	releasedBinary, floorBinary, redsyncBinary, fleetBinary func() string
	// warmUp returns once server makes no new name pause, and every tool has run once.
	warmUp func()
}

func newBench(t testkit.T, o options) *bench {
	b := &bench{t: t, options: o, server: testkit.StartServer(t)}
	if b.binary == "" {
		b.binary = b.install(testkit.BuildRelease(t))
	}
	b.binary = b.locate(b.binary)
	b.stamper = filepath.Join(t.TempDir(), "job")
	b.output("gcc", "-O2", "-static", "-o", b.stamper, source("job/job.c"))
	b.releasedBinary = sync.OnceValue(func() string { return b.install(testkit.BuildReleased(t)) })
	b.floorBinary, b.redsyncBinary, b.fleetBinary = b.builder("floor"), b.builder("redsync"), b.builder("fleet")

	b.product = b.redlockRun(b.server)
	b.tools = []tool{b.product}
	if slices.ContainsFunc(o.rows, func(r row) bool { return r.group == peersGroup }) {
		for _, name := range o.peers {
			b.tools = append(b.tools, b.peer(name))
		}
	}
	b.warmUp = sync.OnceFunc(func() {
		b.awaitAge(b.server, lock.DefaultTTL)
		for _, tool := range b.tools {
			b.runTrue(tool, newKey()) // fills the page cache and the server's script cache
		}
	})
	b.report = &report{machine: b.describeMachine()}
	return b
}

// builder builds a program of this module as a release is built.
func (b *bench) builder(name string) func() string {
	return sync.OnceValue(func() string {
		return b.install(testkit.BuildAsRelease(b.t, source(name), name))
	})
}

// within ends whatever measure started, so that what follows has the machine to itself.
func (b *bench) within(measure func(*bench)) {
	s := &scope{outer: b.t}
	b.t.Cleanup(s.Close)
	defer s.Close()
	scoped := *b
	scoped.t = s
	measure(&scoped)
}

// scope has clean-ups of its own, and fails as the T around it does.
type scope struct {
	testkit.Program
	outer testkit.T
}

func (s *scope) Fatalf(format string, args ...any) { s.outer.Fatalf(format, args...) }

// job returns a command that lasts for d, and prints its span.
func (b *bench) job(d time.Duration) []string {
	return []string{b.stamper, strconv.FormatInt(d.Microseconds(), 10)}
}

// runTrue returns how long a tool takes to wrap /bin/true in a free lock.
func (b *bench) runTrue(tool tool, key string) time.Duration {
	return b.elapsed(tool.command(key, "/bin/true"))
}

// timeCommand returns the median time of a quick command.
func (b *bench) timeCommand(argv []string) float64 {
	return medianOf(10*b.rounds, func() time.Duration { return b.elapsed(argv) })
}

// setenv sets a variable for the programs that this scope starts.
func (b *bench) setenv(name, value string) {
	testkit.Must(b.t, os.Setenv(name, value))
	b.t.Cleanup(func() { _ = os.Unsetenv(name) })
}

var keysMade atomic.Int64

// newKey returns a lock with no history.
func newKey() string { return fmt.Sprint("lock-", keysMade.Add(1)) }

// sameKey stands in for newKey where one lock is to be used again and again.
func sameKey() func() string { return sync.OnceValue(newKey) }

func source(path string) string { return filepath.Join(testkit.Root(), "bench", path) }

// install copies a program as a package would. The linker leaves its output in
// small pages of the page cache, from which it starts more slowly.
func (b *bench) install(program string) string {
	path := filepath.Join(b.t.TempDir(), filepath.Base(program))
	b.output("cp", program, path)
	return path
}

// locate searches PATH once, so that no run is charged for that.
func (b *bench) locate(program string) string {
	path, err := exec.LookPath(program)
	testkit.Must(b.t, err)
	return path
}

// output runs a command that must succeed.
func (b *bench) output(name string, args ...string) string {
	return testkit.Run(b.t, fmt.Sprintf("%s %q", name, args), exec.Command(name, args...))
}

// awaitAge returns once the server is so old that only one first use of a name will pause.
func (b *bench) awaitAge(server *testkit.Server, ttl time.Duration) {
	uptime, err := server.Uptime()
	testkit.Must(b.t, err)
	time.Sleep(ttl + 2*time.Second - uptime)
}
