package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

const crowdPatience = 2 * time.Minute

// A crowd is many runs of one command. They write to files, and nothing watches
// them, so that the benchmark takes no processor from them.
type crowd struct {
	*bench
	runs           []*exec.Cmd
	stdout, stderr *os.File
	started        time.Time
}

func (b *bench) startCrowd(size int, argv []string) *crowd {
	dir, env := b.t.TempDir(), testkit.Env()
	c := &crowd{bench: b, stdout: b.openLog(dir, "stdout"), stderr: b.openLog(dir, "stderr")}
	b.t.Cleanup(c.kill)

	c.started = time.Now()
	for range size {
		run := &exec.Cmd{
			Path: argv[0], Args: argv, Env: env, Stdout: c.stdout, Stderr: c.stderr,
			SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
		}
		testkit.Must(b.t, run.Start())
		c.runs = append(c.runs, run)
	}
	return c
}

// wait expects every run to succeed, and returns the time since the first began.
func (c *crowd) wait() time.Duration {
	defer c.stdout.Close()
	defer c.stderr.Close()
	defer time.AfterFunc(crowdPatience, c.kill).Stop()
	// In a fair queue the last to start ends last, so this sleeps through the rest.
	for _, run := range slices.Backward(c.runs) {
		if err := run.Wait(); err != nil {
			c.t.Fatalf("%q: %v\nall runs' stderr:\n%s", run.Args, err, c.read(c.stderr.Name()))
		}
	}
	return time.Since(c.started)
}

func (c *crowd) kill() {
	for _, run := range c.runs {
		_ = run.Process.Kill() // most have ended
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

func (b *bench) openLog(dir, name string) *os.File {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testkit.Must(b.t, err)
	return file
}

func (b *bench) read(path string) string {
	text, err := os.ReadFile(path)
	testkit.Must(b.t, err)
	return string(text)
}
