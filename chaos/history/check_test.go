package history

import (
	"cmp"
	"fmt"
	"go/build"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func ms(from, to int) Span {
	return Span{Instant(from) * time.Millisecond, Instant(to) * time.Millisecond}
}

// run is a call and its job, which fill the same span. Its token follows from its fence.
type run struct {
	from, to, fence, slot int
	shared                bool
}

func runs(lock Lock, all ...run) History {
	h := History{Shards: 1}
	for id, r := range all {
		span, grant := ms(r.from, r.to), Grant{Token: strconv.Itoa(r.fence), Fence: int64(r.fence), Slot: r.slot}
		h.Calls = append(h.Calls, Call{Span: span, ID: id, Lock: lock, Shared: r.shared})
		h.Jobs = append(h.Jobs, Job{Span: span, Call: id, Grant: grant})
	}
	return h
}

func (h History) with(faults ...Fault) History {
	h.Faults = slices.Concat(h.Faults, faults)
	return h
}

func fault(effect Effect, from, to int) Fault {
	return Fault{Effect: effect, Span: ms(from, to), Acute: ms(from, to)}
}

func (f Fault) onShard(shard int) Fault {
	f.Shard = &shard
	return f
}

func ended(call Call) History { return History{Calls: []Call{call}} }

func TestCheck(t *testing.T) {
	plain, slots, period := Lock{}, Lock{Slots: 2}, Lock{Period: time.Second}
	at := func(start, fence int) run { return run{from: start, to: start + 10, fence: fence} }
	reader := func(start, fence int) run { return run{from: start, to: start + 10, fence: fence, shared: true} }
	inSlot := func(slot, fence int) run { return run{to: 10, fence: fence, slot: slot} }
	twins := runs(slots, inSlot(0, 1), inSlot(1, 1))
	twins.Jobs[1].Token = "another"

	fallen, loss := runs(plain, at(0, 2), at(20, 1)), fault(LosesAll, 12, 13)

	expectRules(t, map[string]verdict{
		"one after another":         {runs(plain, at(0, 1), at(11, 2)), ""},
		"two at once":               {runs(plain, at(0, 1), at(5, 2)), Exclusion},
		"two under one grant":       {runs(plain, at(0, 1), at(5, 1)), ""},
		"a job between two steps":   {runs(plain, at(0, 1), at(20, 2), at(40, 1)), Fencing},
		"readers in any order":      {runs(plain, reader(0, 2), reader(5, 1)), ""},
		"a writer beside a reader":  {runs(plain, reader(0, 1), at(5, 2)), Exclusion},
		"every slot in use":         {runs(slots, inSlot(0, 2), inSlot(1, 1)), ""},
		"one slot twice":            {runs(slots, inSlot(1, 1), inSlot(1, 2)), Exclusion},
		"one slot too many":         {runs(slots, inSlot(2, 1)), Exclusion},
		"a falling fence":           {fallen, Fencing},
		"one after lost data":       {fallen.with(loss), Fencing},
		"one after a step as well":  {fallen.with(loss, fault(StepsClock, 5, 15)), ClockJump},
		"one fence for two grants":  {twins, Fencing},
		"half a period early":       {runs(period, at(0, 1), at(500, 2), at(1500, 3)), ""},
		"twice in a period":         {runs(period, at(0, 1), at(400, 2)), Once},
		"early again and again":     {runs(period, at(0, 1), at(600, 2), at(1200, 3)), Once},
		"twice across lost data":    {runs(period, at(0, 1), at(400, 2)).with(fault(LosesAll, 90, 99)), LostData},
		"twice across other faults": {runs(period, at(0, 1), at(400, 2)).with(fault(LosesVolatile|CutsOff, 90, 99)), Once},
		"a stuck waiter":            {ended(Call{Exit: Stuck}), Service},
		"a waiter turned away":      {ended(Call{Waits: true, Exit: ExitBusy}), Service},
		"success with no job":       {ended(Call{}), Service},
		"a loss under faults":       {ended(Call{Exit: ExitLost}), ""},
		"a loss in the calm":        {ended(Call{Exit: ExitLost, IsCalm: true}), Service},
		"a panic":                   {ended(Call{Exit: 2}), Service},
		"a leftover":                {History{Leftovers: []string{"process 7"}}, Tidiness},
	})
}

func TestOverlapIsExcusedOnlyWithinALimit(t *testing.T) {
	// The holder's lease is of 12 s, and a newcomer starts at some time.
	overlap := func(start int, faults ...Fault) History {
		h := runs(Lock{}, run{from: 1000, to: start + 500, fence: 1}, run{from: start, to: start + 900, fence: 2})
		h.Calls[0].Lease = 12 * time.Second
		return h.with(faults...)
	}
	restart, flush, freeze := fault(CutsOff|RestartsEmpty, 3000, 3100), fault(LosesAll, 3000, 3001), fault(CutsOff, 2900, 6000)
	rollBack, partition := fault(RollsBack, 500, 3000), fault(CutsOff|Splits|PromotesStale, 3000, 11000)
	polling, endless := overlap(4100, flush, freeze), overlap(10500, partition)
	polling.HidesSubscribers, endless.Jobs[0].To = true, 20*time.Second
	paused := overlap(3000, Fault{Effect: Signals, Span: ms(2000, 2000)})
	paused.Calls[0].Exit, paused.Stalls = ExitKilled, []Span{ms(2000, 3500)}
	early := paused
	early.Calls = slices.Clone(paused.Calls)
	paused.Calls[0].Lease = 2 * time.Second
	busy := paused
	busy.Stalls = []Span{ms(2000, 3100)}

	expectRules(t, map[string]verdict{
		"a restart":                       {overlap(5200, restart), Exclusion},
		"a frozen holder":                 {overlap(5200, freeze), Exclusion},
		"both":                            {overlap(5200, restart, freeze), OutOfReach},
		"both, and no pause":              {overlap(4000, restart, freeze), Exclusion},
		"a restart behind a gate":         {overlap(6100, fault(CutsOff|Disconnects|RestartsEmpty, 3000, 6000)), Exclusion},
		"FLUSHALL and a frozen holder":    {overlap(4100, flush, freeze), Exclusion},
		"the same, with no channels":      {polling, OutOfReach},
		"FLUSHALL and a reset":            {overlap(3010, flush, fault(Disconnects, 2999, 3000)), OutOfReach},
		"a clock step":                    {overlap(4100, fault(StepsClock, 3000, 5000)), Exclusion},
		"a snapshot":                      {overlap(3100, rollBack), Exclusion},
		"a partition":                     {overlap(10500, partition), OutOfReach},
		"a holder that renews beyond one": {endless, Exclusion},
		"a stale replica":                 {overlap(3500, fault(PromotesStale, 3000, 3200)), Exclusion},
		"a paused machine":                {paused, Paused},
		"one that had woken":              {busy, Exclusion},
		"a pause within the lease":        {early, Exclusion},
	})
}

func TestStoppedJobNeedsAReason(t *testing.T) {
	stopped := func(shards int, faults ...Fault) History {
		h := runs(Lock{Key: "a"}, run{from: 1000, to: 9000, fence: 1})
		h.Calls[0].Exit, h.Calls[0].Lease, h.Shards, h.Faults = ExitLost, 3*time.Second, shards, faults
		return h
	}
	outage := func(from, to int) Fault { return fault(CutsOff, from, to) }
	stalled := stopped(1, outage(8000, 8600))
	stalled.Stalls = []Span{ms(7000, 7600)}

	expectRules(t, map[string]verdict{
		"no fault":                  {stopped(1), Survival},
		"a short outage":            {stopped(1, outage(8000, 8900)), Survival},
		"a long outage":             {stopped(1, outage(7900, 9000)), ""},
		"a long outage, long ago":   {stopped(1, outage(2000, 5000)), Survival},
		"two short ones in turn":    {stopped(1, outage(7000, 7600), outage(8000, 8600)), ""},
		"two short ones at once":    {stopped(1, outage(8000, 8600), outage(8100, 8700)), Survival},
		"a short one and a stall":   {stalled, ""},
		"another host's outage":     {stopped(1, Fault{Effect: CutsOff, Host: new(1), Acute: ms(0, 9000)}), Survival},
		"DEL":                       {stopped(1, Fault{Span: ms(8000, 8001), Key: "a", Effect: LosesKey}), ""},
		"DEL of another lock":       {stopped(1, Fault{Span: ms(8000, 8001), Key: "b", Effect: LosesKey}), Survival},
		"a signal for another call": {stopped(1, Fault{Span: ms(8000, 8001), Call: new(7), Effect: Signals}), Survival},
		"a restart":                 {stopped(1, fault(CutsOff|RestartsEmpty, 8000, 8100)), Survival},
		"a clock step":              {stopped(1, fault(StepsClock, 7000, 8900)), Survival},
		"one that nobody could see": {stopped(1, fault(StepsClock, 8800, 8900)), ClockJump},
		"a minority":                {stopped(3, outage(0, 9000).onShard(0)), Survival},
		"a majority":                {stopped(3, outage(0, 9000).onShard(0), outage(0, 9000).onShard(2)), ""},
	})
}

func TestConfirmedAcquireMustLast(t *testing.T) {
	acquired := func(next Call, faults ...Fault) History {
		acquire := Call{Span: ms(1000, 1010), Verb: Acquire, Token: "mine", Lease: 5 * time.Second}
		next.ID, next.Lease = 1, time.Second
		h := History{Shards: 1, Calls: []Call{acquire, next}, Faults: faults}
		if next.Verb == Run && next.Exit == 0 {
			h.Jobs = []Job{{Span: next.Span, Call: 1, Grant: Grant{Token: cmp.Or(next.Token, "rival")}}}
		}
		return h
	}
	soon := ms(3000, 3010)
	released := acquired(Call{Span: soon})
	released.Calls = append(released.Calls, Call{Span: ms(2990, 3100), ID: 2, Verb: Release, Token: "mine"})
	inQuorum := func(faults ...Fault) History {
		h := acquired(Call{Span: soon}, faults...)
		h.Shards = 3
		return h
	}
	first, second := fault(RestartsEmpty, 1500, 1600).onShard(0), fault(RestartsEmpty, 2500, 2600).onShard(1)
	repaired := inQuorum(first, second)
	repaired.Calls = append(repaired.Calls, Call{Span: ms(2000, 2010), ID: 2, Exit: ExitBusy})
	fruitless := Call{Span: soon, Verb: Release, Token: "mine", Exit: ExitNothingReleased}

	expectRules(t, map[string]verdict{
		"a step":                       {acquired(Call{Span: soon, Token: "mine"}), ""},
		"a step that is turned away":   {acquired(Call{Span: soon, Token: "mine", Exit: ExitLost}), Durability},
		"a rival":                      {acquired(Call{Span: soon}), Durability},
		"a rival once time is up":      {acquired(Call{Span: ms(6000, 6010)}), ""},
		"a rival after the release":    {released, ""},
		"a second acquire":             {acquired(Call{Span: soon, Verb: Acquire, Token: "other"}), Durability},
		"a fruitless release":          {acquired(fruitless), Durability},
		"a rival after --force":        {acquired(Call{Span: soon}, fault(Revokes, 2000, 2001)), ""},
		"a rival after all was lost":   {acquired(Call{Span: soon}, fault(LosesAll, 2000, 2001)), LostData},
		"after volatile eviction":      {acquired(Call{Span: soon}, fault(LosesVolatile, 2000, 2001)), Durability},
		"after one key was lost":       {acquired(Call{Span: soon}, fault(LosesKey, 2000, 2001)), Durability},
		"after two were":               {acquired(Call{Span: soon}, fault(LosesKey, 2000, 2001), fault(LosesKey, 2002, 2003)), LostData},
		"only later writes were lost":  {acquired(Call{Span: soon}, fault(RollsBack, 2000, 2500)), Durability},
		"the loss came after the sign": {acquired(Call{Span: soon}, fault(LosesAll, 4000, 4001)), Durability},
		"one of three restarted":       {inQuorum(first), Durability},
		"two did":                      {inQuorum(first, second), LostData},
		"with a caller between":        {repaired, Durability},
	})
}

// where changes one call.
func (h History) where(id int, change func(*Call)) History {
	h.Calls = slices.Clone(h.Calls)
	change(&h.Calls[id])
	return h
}

// and adds calls that ran no job.
func (h History) and(calls ...Call) History {
	for _, call := range calls {
		call.ID = len(h.Calls)
		h.Calls = append(slices.Clone(h.Calls), call)
	}
	return h
}

func TestJobHoldsWhatItAskedFor(t *testing.T) {
	a, b := Lock{Key: "a"}, Lock{Key: "b"}
	both := func(c *Call) { c.Lock, c.Second = b, a }
	first := run{from: 0, to: 10, fence: 2}
	inSlot := func(wanted int) History {
		return runs(Lock{Slots: 2}, first).where(0, func(c *Call) { c.Slot = &wanted })
	}
	stopped := runs(a, first).where(0, both).where(0, func(c *Call) { c.Exit, c.Lease = ExitLost, time.Second })
	deadlock := History{}.and(Call{Lock: a, Second: b, Exit: Stuck}, Call{Lock: b, Second: a, Exit: Stuck})

	expectRules(t, map[string]verdict{
		"a rival for its second key": {runs(a, first, run{from: 5, to: 20, fence: 3}).where(0, both), Exclusion},
		"the fence of another key":   {runs(a, first, run{from: 15, to: 20, fence: 1}).where(0, both), ""},
		"DEL of its second key":      {stopped.with(Fault{Span: ms(5, 6), Key: "a", Effect: LosesKey}), ""},
		"DEL of a third":             {stopped.with(Fault{Span: ms(5, 6), Key: "c", Effect: LosesKey}), Survival},
		"a deadlock":                 {deadlock, Service + Service},
		"the slot that it asked for": {inSlot(0), ""},
		"another slot":               {inSlot(1), Exclusion},
	})
}

func TestDismissedWaiterNeedsAReason(t *testing.T) {
	waiter := History{}.and(Call{Span: ms(1000, 2000), Exit: ExitCancelled})
	superseding := waiter.where(0, func(c *Call) { c.Supersedes = true })
	withTwoKeys := waiter.where(0, func(c *Call) { c.Second = Lock{Key: "b"} })
	before, during := ms(100, 200), ms(1900, 2100)
	cancel, newer := Call{Span: during, Verb: Cancel}, Call{Span: during, Supersedes: true, Exit: ExitBusy}
	ran := runs(Lock{}, run{from: 1000, to: 2000}).where(0, func(c *Call) { c.Exit = ExitCancelled })

	expectRules(t, map[string]verdict{
		"no cause":                    {waiter, Dismissal},
		"cancel":                      {waiter.and(cancel), ""},
		"cancel, and a job":           {ran.and(cancel), Dismissal},
		"cancel for another lock":     {waiter.and(Call{Span: during, Verb: Cancel, Lock: Lock{Key: "b"}}), Dismissal},
		"an earlier cancel":           {waiter.and(Call{Span: before, Verb: Cancel}), Dismissal},
		"one that was held up":        {waiter.and(Call{Span: before, Verb: Cancel}).with(fault(CutsOff, 0, 1500)), ""},
		"superseded":                  {superseding.and(newer), ""},
		"by itself":                   {superseding, Dismissal},
		"by a caller that had gone":   {superseding.and(Call{Span: before, Supersedes: true, Exit: ExitBusy}), Dismissal},
		"without the option":          {waiter.and(newer), Dismissal},
		"a release":                   {waiter.and(Call{Span: during, Verb: Release}), Dismissal},
		"a release of its other lock": {withTwoKeys.and(Call{Span: during, Verb: Release}), ""},
	})
}

func TestFreezeMustLastUntilItsRelease(t *testing.T) {
	failure := func(c *Call) { c.HoldsOnFailure, c.Fails, c.Exit, c.Lease = true, true, ExitJobFailed, time.Second }
	thenInSlot := func(slot int) History {
		return runs(Lock{Slots: 2}, run{from: 1000, to: 1100, fence: 1}, run{from: 3000, to: 3100, fence: 2, slot: slot}).where(0, failure)
	}
	killed := func(h History) History {
		return h.where(0, func(c *Call) { c.Exit = ExitKilled }).with(fault(Signals, 1100, 1100))
	}
	release := func(token string, at int) Call {
		return Call{Span: ms(at, at+10), Verb: Release, Lock: Lock{Slots: 2}, Token: token}
	}
	same, other := thenInSlot(0), thenInSlot(1)
	stopped := same.where(0, func(c *Call) { c.Exit = ExitLost })

	expectRules(t, map[string]verdict{
		"no release":                     {same, Freezing},
		"another slot":                   {other, Freezing},
		"one that was asked for sooner":  {other.where(1, func(c *Call) { c.From = 1050 * time.Millisecond }), ""},
		"a release":                      {same.and(release("1", 2000)), ""},
		"release --force":                {same.and(release("", 2000)), ""},
		"the same, before the job":       {same.and(release("", 500)), Freezing},
		"a release that came later":      {same.and(release("1", 3050)), Freezing},
		"a release of another token":     {same.and(release("7", 2000)), Freezing},
		"a release that stopped the job": {stopped.and(release("1", 1050)), ""},
		"a failure without the option":   {same.where(0, func(c *Call) { c.HoldsOnFailure = false }), ""},
		"a failure that exits 0":         {same.where(0, func(c *Call) { c.Exit = 0 }).and(release("1", 2000)), Service},
		"a dead holder":                  {killed(same), Freezing},
		"another slot beside it":         {killed(other), ""},
		"its lease was evicted":          {killed(same).with(fault(LosesVolatile, 1500, 1501)), LostData},
		"a freeze was evicted":           {same.with(fault(LosesVolatile, 1500, 1501)), Freezing},
		"all was lost":                   {same.with(fault(LosesAll, 1500, 1501)), LostData},
	})
}

// verdict wants a Rule that is broken, the Limit that excuses that, or "".
type verdict struct {
	history History
	want    any
}

func expectRules(t *testing.T, cases map[string]verdict) {
	t.Helper()
	for name, c := range cases {
		var got string
		for _, v := range c.history.Check() {
			got += cmp.Or(string(v.Excuse), string(v.Rule))
		}
		if got != fmt.Sprint(c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestJobLastsUntilItsLastProcessWasSeen(t *testing.T) {
	grant := Grant{Token: "t", Fence: 7, Slot: 1}
	var journal strings.Builder
	for _, at := range []Instant{2, 1, 9, 5} {
		journal.WriteString(Beat{Call: 3, Grant: grant, At: at}.String())
		journal.WriteString(strings.TrimSuffix(Beat{Call: 3, Grant: grant, At: 1000}.String(), "0;")) // cut short
	}
	jobs, err := ParseJobs([]byte(journal.String()))
	if want := []Job{{Span{1, 9}, 3, grant}}; err != nil || !slices.Equal(jobs, want) {
		t.Errorf("got %v, %v; want %v", jobs, err, want)
	}
}

func TestViolationComesWithItsTimeline(t *testing.T) {
	h := runs(Lock{}, run{from: 0, to: 900, fence: 1}, run{from: 500, to: 700, fence: 2})
	h = h.with(Fault{Span: ms(100, 300), Name: "silent link", Target: "host 1"})
	text := h.Explain(h.Check()[0])
	for _, want := range []string{"together for 200ms", "-0.400   -0.200  fault: silent link: host 1", "-0.500   +0.400  job of call 0"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestCheckerSharesNoCodeWithTheProduct(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, "redlock-run") {
			t.Errorf("it imports %s", path)
		}
	}
}
