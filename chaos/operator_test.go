//go:build linux

package chaos

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

// canSteer reports whether a build has `cancel`, freezes and the queue's options. Version 0.1.0 has none.
func canSteer(t testkit.T, wrapper string) bool {
	help, err := exec.Command(wrapper, "--help").Output()
	testkit.Must(t, err)
	return strings.Contains(string(help), "--hold-on-failure")
}

// status is what an operator reads in `status --json`.
type status struct {
	Holders []struct {
		Token   string
		Failure *struct{} // if it is a freeze
	}
	Waiters []struct{ ID string }
}

// status returns an empty one during an outage.
func (c *caller) status() (s status) {
	if exit, output := c.subcommand(history.Call{Verb: history.Status}, "status", "--json"); exit == 0 {
		testkit.Must(c.arena.t, json.Unmarshal([]byte(output.All()), &s))
	}
	return s
}

// thaw releases a lock's freezes for as long as anyone may wait. No caller could
// do that for its own: one may appear when a lease ends, or come back with old data.
func (c *caller) thaw() {
	for rest(c.arena.patience, c.between(300*time.Millisecond, 1500*time.Millisecond)) {
		if !c.arena.seemsFrozen(c.lock) {
			continue
		}
		for _, holder := range c.status().Holders {
			if holder.Failure != nil {
				c.release(holder.Token)
			}
		}
	}
}

// releaseAgain ends `acquire` locks that have come back, and whose ends a clock step may have put off by an hour.
func (c *caller) releaseAgain(tokens []string) {
	for rest(c.arena.patience, 2*time.Second) {
		for _, holder := range c.status().Holders {
			if slices.Contains(tokens, holder.Token) && c.arena.hasReleased(holder.Token) {
				c.release(holder.Token)
			}
		}
	}
}

// clearOrphans deletes, as the manual says to, each key with no expiry whose records
// a fault has just taken. One that is left so in any other way stays, and fails the run.
func (a *arena) clearOrphans(s *shard) {
	const isOrphan = `return redis.call('PTTL', KEYS[1]) == -1 and redis.call('EXISTS', KEYS[5]) == 0
		and redis.call('GET', KEYS[1]) ~= redis.call('HGET', KEYS[2], 'value') and 1 or 0`
	for _, m := range a.modes {
		ask := func() string {
			answer, _ := s.primary.Load().Try(append([]string{"eval", isOrphan, "5"}, lock.Keys(m.lock.Key)...)...)
			return answer
		}
		if ask() != "1" {
			continue
		}
		a.operators.Go(func() {
			for answer := "1"; answer != "0" && rest(a.patience, 2*time.Second); { // its holder may yet reclaim it
				if answer = ask(); answer == "1" && a.seemsFrozen(m.lock) {
					_, _ = s.primary.Load().Try("del", m.lock.Key) // or in the next round
				}
			}
		})
	}
}

func (a *arena) hasReleased(token string) (has bool) {
	a.locked(func() {
		has = slices.ContainsFunc(a.calls, func(call history.Call) bool { return call.Verb == history.Release && call.Token == token })
	})
	return has
}

// seemsFrozen costs far less than `status`: the lock's key is there, and no job of it runs.
func (a *arena) seemsFrozen(lock history.Lock) bool {
	isAtWork := func(w *wrapper) bool { return w.call.Lock == lock && w.hasStarted() }
	return !slices.ContainsFunc(a.wrappers(), isAtWork) && slices.ContainsFunc(a.shards, func(s *shard) bool {
		count, _ := s.primary.Load().Try("exists", lock.Key)
		return count != "0"
	})
}
