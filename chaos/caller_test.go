//go:build linux

package chaos

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

// caller uses one lock from one host, one call at a time.
type caller struct {
	dice
	arena  *arena
	lock   history.Lock
	host   int
	isCalm bool
}

func (a *arena) newCaller(m mode, host int) *caller {
	return &caller{dice: a.dice.fork(), arena: a, lock: m.lock, host: host % hosts}
}

// wrapper is a call that is under way.
type wrapper struct {
	*testkit.Process
	call int
	plan plan
}

func (w *wrapper) said(word string) bool { return strings.Contains(w.Stdout.String(), word) }

// run makes one call, and records it.
func (c *caller) run(p plan) {
	a := c.arena
	call := history.Call{
		Span: history.Span{From: history.Now()},
		Lock: c.lock, Shared: p.isShared, Waits: p.wait == forever, IsCalm: c.isCalm,
		Options: fmt.Sprintf("host %d: %s", c.host, strings.Join(p.options(c.lock), " ")),
	}
	a.locked(func() {
		call.ID = len(a.record.Calls)
		a.record.Calls = append(a.record.Calls, call)
	})

	w := &wrapper{Process: c.launch(c.arguments(call.ID, p)), call: call.ID, plan: p}
	a.locked(func() { a.running[call.ID] = w })
	call.Exit = c.await(w.Process)
	call.To, call.Stderr = history.Now(), w.Stderr.String()
	a.locked(func() {
		delete(a.running, call.ID)
		a.record.Calls[call.ID] = call
		if w.said(history.Running) {
			a.jobs++
		}
	})
}

// waitInCalm makes a call that must succeed. Its lease is one that a busy machine cannot cost it.
func (c *caller) waitInCalm() {
	c.isCalm = true
	c.run(plan{ttl: 10 * time.Second, wait: forever})
}

// tool runs a subcommand on the lock, and reports whether it succeeded.
func (c *caller) tool(args ...string) bool {
	return c.await(c.launch(append(args, "--key", c.lock.Key))) == 0
}

func (c *caller) arguments(call int, p plan) []string {
	a := c.arena
	args := append(p.options(c.lock), "--", jobBinary, "-journal", a.journal, "-call", strconv.Itoa(call),
		"-for", p.length.String(), "-child", string(p.child), "-stubborn="+strconv.FormatBool(p.isStubborn))
	if p.inner != nil {
		args = slices.Concat(args, []string{"--", a.wrapper}, c.arguments(call, *p.inner))
	}
	return args
}

func (c *caller) launch(args []string) *testkit.Process {
	var urls []string
	for _, s := range c.arena.shards {
		urls = append(urls, s.urlFrom(c.host))
	}
	cmd := exec.Command(c.arena.wrapper, args...)
	cmd.Env = testkit.Env("REDLOCK_REDIS=" + strings.Join(urls, " "))
	process := testkit.Start(c.arena.t, cmd)
	_ = process.Stdin.Close() // or a long run would keep thousands open
	return process
}

func (c *caller) await(process *testkit.Process) int {
	select {
	case <-process.Exited():
		return process.Wait()
	case <-c.arena.patience.Done():
		process.Kill()
		return history.Stuck
	}
}
