//go:build linux

package chaos

import (
	"context"
	"sync"

	"github.com/redlock-run/redlock-run/chaos/history"
)

// fault is one kind of trouble.
type fault struct {
	name   string
	weight int
	scope  scope
	effect effect
	// do returns once the fault is over. It names what it hit, or returns "" if it missed.
	do func(strike) string
}

// scope is what a fault needs to have a hold on.
type scope int

const (
	onWrapper scope = iota // which talks to every shard
	onShard
	onServer // one such fault at a time, on a shard that has healed
)

// strike is one occurrence of a fault.
type strike struct {
	dice
	ctx   context.Context // ends when faults should
	arena *arena
	shard *shard // nil for a fault of a wrapper
}

// inject draws a fault and sees it through.
func (a *arena) inject(ctx context.Context, d dice) {
	var deck []fault
	for _, f := range a.faults {
		for range f.weight {
			deck = append(deck, f)
		}
	}
	f := pick(d, deck...)

	// A quorum shrugs off the loss of one server, so often hit them all.
	targets := a.shards
	switch {
	case f.scope == onWrapper:
		targets = []*shard{nil}
	case !d.oneIn(3):
		targets = []*shard{pick(d, a.shards...)}
	}
	var strikes sync.WaitGroup
	for _, target := range targets {
		s := strike{dice: d.fork(), ctx: ctx, arena: a, shard: target}
		strikes.Go(func() { s.deliver(f) })
	}
	strikes.Wait()
}

func (s strike) deliver(f fault) {
	affected := []*shard{s.shard}
	switch f.scope {
	case onWrapper:
		affected = s.arena.shards
	case onServer:
		s.shard.repair.Lock()
		defer s.shard.repair.Unlock()
		s.shard.heal() // a starved primary can be deposed without our help
	case onShard:
	}
	for _, shard := range affected {
		defer shard.enter(f.effect)()
	}
	if s.ctx.Err() != nil {
		return
	}

	record := history.Fault{Name: f.name, LosesData: f.effect&losesData != 0}
	record.From = history.Now()
	if record.Target = f.do(s); record.Target == "" {
		return
	}
	if f.scope == onServer {
		s.shard.heal()
	}
	record.To = history.Now()
	s.arena.locked(func() { s.arena.hits = append(s.arena.hits, record) })
	s.arena.tally.faults.Add(1)
}
