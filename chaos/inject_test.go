//go:build linux

package chaos

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
)

// fault is one kind of trouble.
type fault struct {
	name   string
	weight int
	scope  scope
	needs  need
	effect history.Effect
	// do returns once the fault is over. It names what it hit, or returns "" if it surely did nothing.
	do func(*strike) string
}

// scope is what a fault needs to have a hold on.
type scope int

const (
	onWrapper scope = iota // which talks to every shard
	onShard
	onServer // one such fault at a time, on a shard that has healed
	onEveryServer
)

// need is a setting without which a fault is left out.
type need int

const (
	isolation need = iota + 1
	eviction
)

// strike is one occurrence of a fault. The fault narrows the record to what it did.
type strike struct {
	dice
	ctx    context.Context // ends when faults should
	arena  *arena
	shard  *shard // nil unless the fault is of one
	record history.Fault
}

// linger keeps a fault in force for a while. Some outlast a lease, and some do not.
func (s *strike) linger(longest time.Duration) { rest(s.ctx, s.between(50*time.Millisecond, longest)) }

// down and up mark an acute phase that is shorter than the fault and its healing.
func (s *strike) down() { s.record.Acute.From = history.Now() }
func (s *strike) up()   { s.record.Acute.To = history.Now() }

// inject sees a fault through.
func (a *arena) inject(ctx context.Context, f fault, d dice) {
	// A quorum shrugs off the loss of one server, so often hit them all.
	targets := a.shards
	switch {
	case f.scope == onWrapper, f.scope == onEveryServer:
		targets = []*shard{nil}
	case !d.oneIn(3):
		targets = []*shard{pick(d, a.shards...)}
	}
	var strikes sync.WaitGroup
	for _, target := range targets {
		s := &strike{dice: d.fork(), ctx: ctx, arena: a, shard: target}
		strikes.Go(func() { s.deliver(f) })
	}
	strikes.Wait()
}

func (s *strike) deliver(f fault) {
	affected := s.arena.shards
	if s.shard != nil {
		affected = []*shard{s.shard}
	}
	if f.scope >= onServer {
		for _, shard := range affected {
			shard.repair.Lock()
			defer shard.repair.Unlock()
		}
		// A fault shows most on a deployment that is at work, and not still pausing after the last.
		if !s.oneIn(4) {
			s.arena.awaitWork(s.ctx)
		}
		for _, shard := range affected {
			s.arena.catchUp(shard)
		}
	}
	if s.ctx.Err() == nil {
		s.land(f)
	}
}

// land does the harm, and records it.
func (s *strike) land(f fault) {
	if s.shard != nil {
		s.record.Shard = &s.shard.id
	}
	s.record.Name, s.record.Effect, s.record.From = f.name, f.effect, history.Now()
	s.arena.locked(func() { s.arena.underWay[s] = s.record.From })
	defer s.arena.locked(func() { delete(s.arena.underWay, s) })
	s.down()
	if s.record.Target = f.do(s); s.record.Target == "" {
		return
	}
	if f.scope == onServer && s.shard.heal() {
		s.record.Effect |= history.Disconnects
	} else if s.record.Has(history.Splits) {
		s.record.Effect &^= history.PromotesStale
	}
	s.record.To = max(s.record.To, history.Now())
	s.record.Acute.To = cmp.Or(s.record.Acute.To, s.record.To)
	s.arena.note(s.record)
	if s.record.Has(history.LosesKey | history.LosesAll | history.RollsBack) {
		s.arena.clearOrphans(s.shard)
	}
	s.arena.tally.faults.Add(1)
}

// catchUp heals a shard, and notes it if a starved primary was deposed without our help.
func (a *arena) catchUp(s *shard) {
	old, since := s.primary.Load(), s.healedAt
	if s.heal() {
		span := history.Span{From: since, To: history.Now()}
		a.note(history.Fault{
			Span: span, Acute: span, Name: "unplanned failover", Target: old.Addr,
			Effect: history.CutsOff | history.Disconnects | history.PromotesStale,
		})
	}
}

// awaitWork returns once a few more jobs have run, or a pause would have been over.
func (a *arena) awaitWork(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for goal := a.served.Load() + 10; a.served.Load() < goal && ctx.Err() == nil; {
		rest(ctx, 50*time.Millisecond)
	}
}

func (a *arena) note(f history.Fault) { a.locked(func() { a.hits = append(a.hits, f) }) }
