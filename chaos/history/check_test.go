package history

import (
	"go/build"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func ms(from, to int) Span {
	return Span{Instant(from) * Instant(time.Millisecond), Instant(to) * Instant(time.Millisecond)}
}

// run is a call and its job, which fill the same span. Its token follows from its fence.
type run struct {
	from, to, fence, slot int
	shared                bool
}

func runs(lock Lock, all ...run) History {
	var h History
	for id, r := range all {
		span, grant := ms(r.from, r.to), Grant{Token: strconv.Itoa(r.fence), Fence: int64(r.fence), Slot: r.slot}
		h.Calls = append(h.Calls, Call{Span: span, ID: id, Lock: lock, Shared: r.shared})
		h.Jobs = append(h.Jobs, Job{Span: span, Call: id, Grant: grant})
	}
	return h
}

func (h History) with(f Fault) History {
	h.Faults = append(h.Faults, f)
	return h
}

func ended(call Call) History { return History{Calls: []Call{call}} }

func TestCheck(t *testing.T) {
	plain, slots, period := Lock{}, Lock{Slots: 2}, Lock{Period: time.Second}
	at := func(start, fence int) run { return run{from: start, to: start + 10, fence: fence} }
	reader := func(start, fence int) run { return run{from: start, to: start + 10, fence: fence, shared: true} }
	inSlot := func(slot, fence int) run { return run{to: 10, fence: fence, slot: slot} }
	twins := runs(slots, inSlot(0, 1), inSlot(1, 1))
	twins.Jobs[1].Token = "another"

	for name, c := range map[string]struct {
		history History
		want    Rule
	}{
		"one after another":         {runs(plain, at(0, 1), at(11, 2)), ""},
		"two at once":               {runs(plain, at(0, 1), at(5, 2)), Exclusion},
		"two under one grant":       {runs(plain, at(0, 1), at(5, 1)), ""},
		"a job between two steps":   {runs(plain, at(0, 1), at(20, 2), at(40, 1)), Fencing},
		"readers in any order":      {runs(plain, reader(0, 2), reader(5, 1)), ""},
		"a writer beside a reader":  {runs(plain, reader(0, 1), at(5, 2)), Exclusion},
		"every slot in use":         {runs(slots, inSlot(0, 2), inSlot(1, 1)), ""},
		"one slot twice":            {runs(slots, inSlot(1, 1), inSlot(1, 2)), Exclusion},
		"one slot too many":         {runs(slots, inSlot(2, 1)), Exclusion},
		"a falling fence":           {runs(plain, at(0, 2), at(20, 1)), Fencing},
		"one fence for two grants":  {twins, Fencing},
		"half a period early":       {runs(period, at(0, 1), at(500, 2), at(1500, 3)), ""},
		"twice in a period":         {runs(period, at(0, 1), at(400, 2)), Once},
		"early again and again":     {runs(period, at(0, 1), at(600, 2), at(1200, 3)), Once},
		"twice across lost data":    {runs(period, at(0, 1), at(400, 2)).with(Fault{Span: ms(90, 99), LosesData: true}), ""},
		"twice across other faults": {runs(period, at(0, 1), at(400, 2)).with(Fault{Span: ms(90, 99)}), Once},
		"a stuck waiter":            {ended(Call{Exit: Stuck}), Service},
		"a waiter turned away":      {ended(Call{Waits: true, Exit: exitBusy}), Service},
		"success with no job":       {ended(Call{}), Service},
		"a loss under faults":       {ended(Call{Exit: exitLost}), ""},
		"a loss in the calm":        {ended(Call{Exit: exitLost, IsCalm: true}), Service},
		"a panic":                   {ended(Call{Exit: 2}), Service},
		"a leftover":                {History{Leftovers: []string{"process 7"}}, Tidiness},
	} {
		var got Rule
		for _, v := range c.history.Check() {
			got += v.Rule
		}
		if got != c.want {
			t.Errorf("%s: broke %q, want %q", name, got, c.want)
		}
	}
}

func TestJobLastsUntilItsLastProcessWasSeen(t *testing.T) {
	grant := Grant{Token: "t", Fence: 7, Slot: 1}
	var journal strings.Builder
	for _, at := range []Instant{2, 1, 9, 5} {
		journal.WriteString(Beat{Call: 3, Grant: grant, At: at}.String())
	}
	jobs, err := ParseJobs([]byte(journal.String() + "3 t 7"))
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
