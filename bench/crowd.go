package main

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

const crowdPatience = 2 * time.Minute

// A crowd is many runs. They write to files, and nothing watches them, so that
// the benchmark takes no processor from them.
type crowd struct {
	*bench
	runs           []*exec.Cmd
	env            []string
	stdout, stderr *os.File
	started        time.Time
}

func (b *bench) newCrowd() *crowd {
	dir := b.t.TempDir()
	c := &crowd{bench: b, env: testkit.Env(), stdout: testkit.OpenLog(b.t, dir, "stdout"), stderr: testkit.OpenLog(b.t, dir, "stderr")}
	b.t.Cleanup(c.kill)
	c.started = time.Now()
	return c
}

func (b *bench) startCrowd(size int, argv []string) *crowd {
	c := b.newCrowd()
	for range size {
		c.start(argv)
	}
	return c
}

func (c *crowd) start(argv []string) {
	run := &exec.Cmd{
		Path: argv[0], Args: argv, Env: c.env, Stdout: c.stdout, Stderr: c.stderr,
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
	}
	testkit.Must(c.t, run.Start())
	c.runs = append(c.runs, run)
}

// wait expects every run to succeed, and returns the time since the first began.
func (c *crowd) wait() time.Duration { return c.waitFor(0) }

func (c *crowd) waitFor(exitCode int) time.Duration {
	defer c.stdout.Close()
	defer c.stderr.Close()
	defer time.AfterFunc(crowdPatience, func() { c.signal(syscall.SIGKILL) }).Stop()
	// In a fair queue the last to start ends last, so this sleeps through the rest.
	for _, run := range slices.Backward(c.runs) {
		if err := run.Wait(); run.ProcessState.ExitCode() != exitCode {
			c.t.Fatalf("%q: want exit status %d, got %v\nall runs' stderr:\n%s", run.Args, exitCode, err, c.read(c.stderr.Name()))
		}
	}
	return time.Since(c.started)
}

func (c *crowd) signal(sig syscall.Signal) {
	for _, run := range c.runs {
		_ = run.Process.Signal(sig) // it may have ended
	}
}

// kill returns when every run is gone.
func (c *crowd) kill() {
	c.signal(syscall.SIGKILL)
	for _, run := range c.runs {
		_ = run.Wait()
	}
}

func (c *crowd) printed() string { return c.read(c.stdout.Name()) }

// spans returns when the jobs ran, having checked them against the rule.
func (c *crowd) spans(r rule) []span {
	spans, err := parseSpans(c.printed())
	if err == nil {
		err = r.check(spans, len(c.runs))
	}
	if err != nil {
		c.t.Fatalf("%q: %v", c.runs[0].Args, err)
	}
	return spans
}

// elapsed times one run.
func (b *bench) elapsed(argv []string) time.Duration { return b.startCrowd(1, argv).wait() }

func (b *bench) read(path string) string { return testkit.Read(b.t, path) }
