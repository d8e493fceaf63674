//go:build linux

package chaos

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

var (
	killHolder = fault{"kill -9 a holder", 8, onWrapper, 0, send(holder, syscall.SIGKILL)}
	termWaiter = fault{"TERM a waiter", 5, onWrapper, 0, send(waiter, syscall.SIGTERM)}

	commonFaults = []fault{
		killHolder,
		{"kill -9 a waiter", 5, onWrapper, 0, send(waiter, syscall.SIGKILL)},
		{"TERM a holder", 6, onWrapper, 0, send(holder, syscall.SIGTERM)},
		termWaiter,
		{"freeze a holder", 5, onWrapper, cutsOff, freeze(holder)},
		{"freeze a waiter", 4, onWrapper, cutsOff, freeze(waiter)}, // it may be granted the lock meanwhile
		{"release --force", 5, onWrapper, 0, forceRelease},
		{"DEL", 4, onShard, losesData, deleteLock},
		{"FLUSHALL", 2, onShard, losesData, flush},
		{"freeze the server", 2, onServer, cutsOff, freezeServer},
		{"restart empty", 1, onServer, cutsOff | losesData, restart},
		{"restart from a snapshot", 1, onServer, cutsOff | losesData, restartFromSnapshot},
	}
	linkFaults = []fault{
		{"silent link", 4, onShard, cutsOff, onLink(silence)},
		{"slow link", 4, onShard, 0, onLink(slowDown)},
		{"reset link", 4, onShard, cutsOff, onLink(reset)},
		{"lost reply", 6, onShard, cutsOff, onLink(loseReply)},
	}
	failoverFaults = []fault{
		{"drop connections", 4, onShard, cutsOff, dropConnections},
		{"freeze a replica or an arbiter", 2, onServer, 0, freezeBystander},
		{"failover after a crash", 1, onServer, cutsOff, crashPrimary},
		{"failover after a freeze", 1, onServer, cutsOff, deposeFrozenPrimary},
		{"failover to a stale replica", 1, onServer, cutsOff | losesData, promoteStaleReplica},
	}
)

// linger keeps a fault in force for a while. Some outlast a lease, and some do not.
func (s strike) linger(longest time.Duration) { rest(s.ctx, s.between(50*time.Millisecond, longest)) }

// role tells wrappers apart by whether their job has started.
type role bool

const (
	holder role = true
	waiter role = false
)

// onVictim makes a fault of what is done to some wrapper in the role.
func onVictim(r role, harm func(strike, *wrapper)) func(strike) string {
	return func(s strike) string {
		var victims []*wrapper
		s.arena.locked(func() { victims = slices.Collect(maps.Values(s.arena.running)) })
		victims = slices.DeleteFunc(victims, func(w *wrapper) bool { return role(w.said(history.Running)) != r || !w.mayDie() })
		if len(victims) == 0 {
			return ""
		}
		victim := pick(s.dice, victims...)
		harm(s, victim)
		return fmt.Sprintf("call %d", victim.call)
	}
}

func send(r role, sig syscall.Signal) func(strike) string {
	return onVictim(r, func(_ strike, w *wrapper) { w.Signal(sig) })
}

func freeze(r role) func(strike) string {
	return onVictim(r, func(s strike, w *wrapper) {
		w.Signal(syscall.SIGSTOP)
		s.linger(2500 * time.Millisecond)
		w.Signal(syscall.SIGCONT)
	})
}

func forceRelease(s strike) string {
	operator := caller{arena: s.arena, lock: pick(s.dice, s.arena.modes...).lock, host: s.IntN(hosts)}
	if !operator.subcommand("release", "--force") {
		return ""
	}
	return operator.lock.Key
}

// onLink makes a fault of what is done to one host's link, which reports whether it hit.
func onLink(harm func(strike, *testkit.Proxy) bool) func(strike) string {
	return func(s strike) string {
		host := s.IntN(hosts)
		if !harm(s, s.shard.links[host]) {
			return ""
		}
		return fmt.Sprintf("host %d to %s", host, s.shard.primary.Load().Addr)
	}
}

func silence(s strike, link *testkit.Proxy) bool {
	link.Silence()
	s.linger(2500 * time.Millisecond)
	link.Resume()
	return true
}

func slowDown(s strike, link *testkit.Proxy) bool {
	link.Delay(s.between(20*time.Millisecond, 200*time.Millisecond))
	s.linger(2 * time.Second)
	link.Delay(0)
	return true
}

func reset(_ strike, link *testkit.Proxy) bool {
	link.Reset()
	return true
}

func loseReply(s strike, link *testkit.Proxy) bool {
	before := link.LostReplies()
	link.LoseReplyTo(fmt.Sprintf(`"step":%q`, pick(s.dice, "acquire", "renew", "release")))
	rest(s.ctx, 500*time.Millisecond)
	link.LoseReplyTo("nothing that is ever sent") // later, it would get round the gate
	return link.LostReplies() > before
}

// command sends the primary a command, which misses if it fails or counts nothing.
func (s strike) command(words ...string) string {
	server := s.shard.primary.Load()
	if reply, err := server.Try(words...); err != nil || reply == "0" {
		return ""
	}
	return fmt.Sprint(server.Addr, " ", words[1:])
}

func deleteLock(s strike) string { return s.command("del", pick(s.dice, s.arena.modes...).lock.Key) }

func flush(s strike) string { return s.command("flushall", "sync") }

func dropConnections(s strike) string {
	return s.command("client", "kill", "type", pick(s.dice, "normal", "pubsub"))
}

func (s strike) freeze(server *testkit.Server, longest time.Duration) string {
	server.Freeze()
	s.linger(longest)
	server.Thaw()
	return server.Addr
}

func freezeServer(s strike) string { return s.freeze(s.shard.primary.Load(), 2*time.Second) }

// A Sentinel that misses two seconds would do nothing for the next thirty.
func freezeBystander(s strike) string {
	return s.freeze(pick(s.dice, s.shard.replica(), pick(s.dice, s.shard.arbiters...)), 1200*time.Millisecond)
}

func restart(s strike) string {
	server := s.shard.primary.Load()
	server.Kill()
	testkit.Must(s.arena.t, os.RemoveAll(filepath.Join(server.Dir, "dump.rdb")))
	server.Start()
	return server.Addr
}

func restartFromSnapshot(s strike) string {
	server := s.shard.primary.Load()
	if _, err := server.Try("save"); err != nil {
		return ""
	}
	s.linger(time.Second)
	server.Restart()
	return server.Addr
}

func crashPrimary(s strike) string {
	server := s.shard.primary.Load()
	server.Kill()
	s.shard.awaitPromotion()
	server.Start()
	return server.Addr
}

// The primary wakes up unaware that it has been deposed.
func deposeFrozenPrimary(s strike) string {
	server := s.shard.primary.Load()
	server.Freeze()
	defer server.Thaw()
	s.shard.awaitPromotion()
	return server.Addr
}

func promoteStaleReplica(s strike) string {
	server := s.shard.primary.Load()
	server.Do("acl", "setuser", "default", "-psync", "-sync")
	server.Do("client", "kill", "type", "replica")
	s.linger(time.Second)
	server.Do("acl", "setuser", "default", "+@all")
	if s.shard.promote(s.shard.replica()) == nil {
		s.shard.awaitPromotion()
	}
	return server.Addr
}
