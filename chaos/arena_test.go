//go:build linux

package chaos

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

// scenario says what to run, where, and under which faults.
type scenario struct {
	wrapper  string // the build under test
	topology topology
	modes    []mode
	faults   []fault
	dice     dice
	tally    *tally
}

// tally counts as a run goes on. Scenarios may share one.
type tally struct{ jobs, faults atomic.Int64 }

// arena is a scenario under way.
type arena struct {
	scenario
	t       *testing.T
	shards  []*shard
	journal string

	stopFaults, stopCallers, giveUp context.CancelFunc
	injectors, callers              sync.WaitGroup
	patience                        context.Context // ends when whoever remains is stuck

	mu      sync.Mutex
	calls   []history.Call
	hits    []history.Fault
	running map[int]*wrapper // by call
}

// Each stream injects one fault after another, so this many can be in force at once.
const faultStreams = 3

// start starts the servers, then the callers and the faults.
func (s scenario) start(t *testing.T) *arena {
	a := &arena{scenario: s, t: t, shards: s.topology.start(t), running: map[int]*wrapper{}}
	a.journal = filepath.Join(t.TempDir(), "journal")
	testkit.Must(t, os.WriteFile(a.journal, nil, 0o600))

	var faulty, busy context.Context
	faulty, a.stopFaults = context.WithCancel(t.Context())
	busy, a.stopCallers = context.WithCancel(t.Context())
	a.patience, a.giveUp = context.WithCancel(t.Context())
	t.Cleanup(func() {
		a.injectors.Wait()
		a.callers.Wait()
		a.killStrays()
	})

	for _, m := range a.modes {
		for host := range m.callers {
			c := a.newCaller(m, host)
			a.callers.Go(func() {
				for rest(busy, c.between(0, 500*time.Millisecond)) {
					m.play(c)
				}
			})
		}
	}
	for range faultStreams {
		d := a.dice.fork()
		a.injectors.Go(func() {
			for rest(faulty, d.between(0, 1200*time.Millisecond)) {
				a.inject(faulty, d.fork())
			}
		})
	}
	return a
}

// finish lets the faults heal and the queues drain, sends a last round of
// waiters to every lock, and looks for what is left.
func (a *arena) finish() history.History {
	a.stopFaults()
	a.patiently(a.injectors.Wait)
	a.stopCallers()
	a.patiently(a.callers.Wait)

	for _, m := range a.modes {
		for host := range hosts {
			a.callers.Go(a.newCaller(m, host).waitInCalm)
		}
	}
	a.patiently(a.callers.Wait)

	h := a.history()
	a.patiently(func() { h.Leftovers = a.leftovers() })
	return h
}

// patiently runs a step, and gives up on everything if that takes too long.
func (a *arena) patiently(step func()) {
	defer time.AfterFunc(testkit.Patience, a.giveUp).Stop()
	step()
}

// history returns what has happened so far.
func (a *arena) history() history.History {
	journal, err := os.ReadFile(a.journal)
	testkit.Must(a.t, err)
	jobs, err := history.ParseJobs(journal)
	testkit.Must(a.t, err)

	a.mu.Lock()
	defer a.mu.Unlock()
	return history.History{Jobs: jobs, Calls: slices.Clone(a.calls), Faults: slices.Clone(a.hits)}
}

func (a *arena) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

// rest returns false if ctx ended first.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
