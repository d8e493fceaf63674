package lock

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock/cron"
)

// crontab is a line that several hosts have. What it means is spelled out in
// matches, so that the hosts' daemons share no code with the product.
type crontab struct {
	expression string
	matches    func(wall time.Time) bool
	zones      []string
	servers    int
	retries    bool
}

func TestEveryTickOfAYearRunsExactlyOnce(t *testing.T) {
	berlin, apart := slices.Repeat([]string{"Europe/Berlin"}, 3), []string{"Pacific/Kiritimati", "Europe/Berlin", "America/New_York"}
	daily := func(w time.Time) bool { return w.Hour() == 2 && w.Minute() == 30 }
	monthly := func(w time.Time) bool { return w.Day() == 1 && w.Hour() == 0 && w.Minute() == 0 }
	irregular := func(w time.Time) bool {
		return (w.Hour() == 9 || w.Hour() == 17) && w.Minute() == 0 && w.Day() <= 3
	}
	nights := func(w time.Time) bool {
		return w.Minute()%30 == 0 && w.Hour() >= 1 && w.Hour() <= 3 && w.Weekday() == time.Sunday && (w.Month() == 3 || w.Month() == 10)
	}
	for seed, line := range []crontab{
		{"30 2 * * *", daily, apart, 1, false},
		{"30 2 * * *", daily, berlin, 1, true},
		{"0 9,17 1-3 * *", irregular, berlin, 3, false},
		{"0 0 1 * *", monthly, apart, 1, true},
		{"0 0 1 * *", monthly, berlin, 3, false},
		{"*/30 1-3 * mar,oct 7", nights, berlin, 3, true},
	} {
		t.Run(fmt.Sprintf("%s on %d servers, retries %v", line.expression, line.servers, line.retries), func(t *testing.T) {
			y := &year{simulation: newSimulation(t, line.servers), crontab: line, random: rand.New(rand.NewPCG(uint64(seed), 14)), ticks: map[string]*tale{}}
			y.planFaults()
			for _, zone := range line.zones {
				y.planHost(zone)
			}
			y.play()
			y.check()
		})
	}
}

const (
	yearLength = 365 * day
	yearTTL    = 20 * time.Minute // longer than a job, so that none needs renewing
)

type year struct {
	*simulation
	crontab
	random  *rand.Rand
	agenda  []appointment
	outages [][2]int64
	waiting []*cronCall
	ticks   map[string]*tale
}

type appointment struct {
	at int64
	do func()
}

// tale is what became of one tick.
type tale struct {
	starts, successes int
	skips             int  // by callers that were told that the tick had run
	isInDoubt         bool // a host died between its claim and its job's start
}

type cronCall struct {
	*caller
	tale *tale
	tick time.Time // as its daemon saw it
}

func (y *year) at(moment int64, do func()) {
	place, _ := slices.BinarySearchFunc(y.agenda, moment+1, func(a appointment, m int64) int { return cmp.Compare(a.at, m) })
	y.agenda = slices.Insert(y.agenda, place, appointment{moment, do})
}

func (y *year) upTo(d time.Duration) int64 { return y.random.Int64N(d.Milliseconds()) }

func (y *year) oneIn(n int) bool { return y.random.IntN(n) == 0 }

// planFaults has Redis down for hours or days. One server of a quorum also
// misses requests, and loses its data.
func (y *year) planFaults() {
	for range 12 {
		from := origin + y.upTo(yearLength)
		y.outages = append(y.outages, [2]int64{from, from + y.upTo([]time.Duration{3 * time.Hour, 9 * day}[y.random.IntN(2)])})
		if y.quorum.hasSeveral() {
			y.at(origin+y.upTo(yearLength), func() { y.nodes[0].replace(false) })
		}
	}
	y.isCutOff = func(n *node) bool { return y.outageEnd() > 0 || y.quorum.hasSeveral() && n == y.nodes[0] && y.oneIn(8) }
}

func (y *year) outageEnd() (end int64) {
	for _, outage := range y.outages {
		if outage[0] <= y.now && y.now < outage[1] {
			end = max(end, outage[1])
		}
	}
	return end
}

// firings are those of Debian's daemon: a fixed time runs for each new reading of
// the wall clock, even one that is jumped over, and any other runs as the clock shows.
func (y *year) firings(zone *time.Location) (moments []time.Time, names []string) {
	wall := func(t time.Time) time.Time {
		_, offset := t.In(zone).Zone()
		return t.Add(time.Duration(offset) * time.Second)
	}
	start := timeAt(origin)
	for now, seen := start, wall(start); now.Before(start.Add(yearLength)); now = now.Add(time.Minute) {
		reading := wall(now)
		if y.expression[0] == '*' {
			if y.matches(reading) {
				moments, names = append(moments, now), append(names, now.String())
			}
			continue
		}
		for seen.Before(reading) {
			if seen = seen.Add(time.Minute); y.matches(seen) {
				moments, names = append(moments, now), append(names, seen.String())
			}
		}
	}
	return moments, names
}

// planHost makes a host's calls: on time or a little early, late, not at all, and again by hand.
func (y *year) planHost(zoneName string) {
	zone, err := time.LoadLocation(zoneName)
	testkit.Must(y.t, err)
	schedule, err := cron.Parse(y.expression, zone)
	testkit.Must(y.t, err)
	skew := y.upTo(10*time.Minute) - 5*time.Minute.Milliseconds()
	moments, names := y.firings(zone)
	for i, fired := range moments[:len(moments)-1] {
		gap := moments[i+1].Sub(fired) - 2*time.Minute
		delays := []int64{y.upTo(time.Minute) - 30_000}
		switch y.random.IntN(10) {
		case 0:
			delays = nil
		case 1:
			delays[0] = y.upTo(gap)
		case 2:
			delays = append(delays, y.upTo(gap))
		}
		for _, delay := range delays {
			clock := fired.Add(millis(delay))
			y.at(clock.UnixMilli()-skew, func() {
				y.ticks[names[i]] = cmp.Or(y.ticks[names[i]], &tale{})
				me := member{ID: newID(), TTL: yearTTL.Milliseconds(), Tick: Request{Cron: schedule, RetryFailed: y.retries}.tickAt(clock)}
				call := &cronCall{caller: y.start(me), tale: y.ticks[names[i]], tick: fired}
				y.waiting = append(y.waiting, call)
				y.attempt(call)
			})
		}
	}
}

func (y *year) play() {
	for len(y.agenda) > 0 {
		next := y.agenda[0]
		y.agenda, y.now = y.agenda[1:], next.at
		if y.now > origin+(2*yearLength).Milliseconds() {
			y.t.Fatalf("%d callers wait for ever", len(y.waiting))
		}
		y.trace.Reset()
		next.do()
		for _, call := range slices.Clone(y.waiting) {
			if call.leaseEnd > 0 {
				y.runJob(call)
			}
		}
	}
}

func (y *year) stopWaiting(call *cronCall) {
	y.waiting = slices.DeleteFunc(y.waiting, func(other *cronCall) bool { return other == call })
}

func (y *year) attempt(call *cronCall) {
	if !slices.Contains(y.waiting, call) {
		return
	}
	y.connect(call.caller)
	if y.oneIn(40) { // it asks, and loses power: its subscription stays, and a grant is never confirmed
		call.isAsleep = true
		y.ask(call.caller, true)
		y.stopWaiting(call)
		y.at(y.now+yearTTL.Milliseconds(), func() { y.hangUp(call.caller) })
		return
	}
	err := y.acquire(call.caller, true)
	if skip, ok := errors.AsType[*NotDueError](err); ok {
		if !skip.Failed && call.tale.starts == 0 && skip.Doubt == NoDoubt {
			y.t.Fatalf("the tick of %v was skipped in silence, and has not run:\n%s", call.tick, &y.trace)
		}
		call.tale.skips++
		y.stopWaiting(call)
		y.release(call.caller, nil)
	} else if errors.Is(err, ErrInvalid) {
		y.t.Fatal(err)
	} else if err != nil {
		y.at(max(y.now, y.outageEnd())+1+y.upTo(yearTTL/3), func() { y.attempt(call) })
	}
}

func (y *year) runJob(call *cronCall) {
	y.stopWaiting(call)
	if got := timeAt(call.me.Tick.At); !got.Equal(call.tick) {
		y.t.Fatalf("a call for %v was given the tick of %v", call.tick, got)
	}
	switch y.random.IntN(90) {
	case 0, 1, 2: // the command cannot be run
		y.release(call.caller, nil)
		return
	case 3:
		call.tale.isInDoubt = true
		y.hangUp(call.caller)
		return
	}
	if call.tale.starts++; call.tale.successes > 0 || call.tale.starts > 1 && !y.retries {
		y.t.Fatalf("the tick of %v ran again:\n%s", call.tick, &y.trace)
	}
	if y.oneIn(30) { // it dies before it can say that the job has started
		y.hangUp(call.caller)
		return
	}
	testkit.Must(y.t, y.begin(call.caller))
	y.at(y.now+y.upTo(yearTTL/2), func() {
		switch {
		case y.oneIn(20) || y.outageEnd() > 0:
			y.hangUp(call.caller)
		case y.oneIn(10):
			y.release(call.caller, new(1))
		default:
			call.tale.successes++
			y.release(call.caller, new(0))
		}
	})
}

// check looks at each tick that a caller lived to hear the end of. Only a host that
// dies in the moment of starting the job can cost one, and its peers then report a failure.
func (y *year) check() {
	var runs, lost int
	for name, tale := range y.ticks {
		runs += min(tale.starts, 1)
		switch {
		case tale.skips == 0:
		case y.retries && tale.successes != 1:
			y.t.Errorf("%s: the standbys left, but it succeeded %d times", name, tale.successes)
		case tale.starts == 0 && tale.isInDoubt:
			lost++
		case tale.starts == 0:
			y.t.Errorf("%s was skipped, and never ran", name)
		}
	}
	if y.t.Logf("%d ticks were called, %d ran, and %d were reported as failed at their start", len(y.ticks), runs, lost); runs < len(y.ticks)*3/4 {
		y.t.Error("too few ran")
	}
}

func TestBookOfAFrequentScheduleStaysSmallAndForgetsNoTick(t *testing.T) {
	s := newSimulation(t, 1)
	schedule, err := cron.Parse("* * * * *", time.UTC)
	testkit.Must(t, err)
	runs := func(minute int) bool {
		c := s.start(member{ID: newID(), Tick: Request{Cron: schedule}.tickAt(timeAt(origin).Add(time.Duration(minute) * time.Minute))})
		isDue := s.acquire(c, false) == nil
		if isDue {
			s.release(c, new(0))
		}
		s.hangUp(c)
		return isDue
	}
	const minutes = 200
	s.pass(minutes * time.Minute)
	order := rand.New(rand.NewPCG(1, 1)).Perm(minutes)
	for _, isFirstCall := range []bool{true, false} {
		for _, minute := range order {
			if runs(minute) != isFirstCall {
				t.Fatalf("minute %d: first call %v, but ran %v", minute, isFirstCall, !isFirstCall)
			}
		}
	}
	if size := len(server.Do("hget", s.nodes[0].keys[1], "history")); size > 4096 {
		t.Fatalf("the history has %d bytes", size)
	}
}

func TestTicksThatRanWhileAllClocksWereAheadRunAgainWhenTheyCome(t *testing.T) {
	s := newSimulation(t, 1)
	schedule, err := cron.Parse("@daily", time.UTC)
	testkit.Must(t, err)
	for _, days := range []int{10, 11, 12, 13, 14, 15, 16, 17, 0, 1, 10, 11, 17} {
		s.now = origin + (time.Duration(days) * day).Milliseconds()
		c := s.start(member{ID: newID(), Tick: Request{Cron: schedule}.tickAt(timeAt(s.now))})
		if err := s.acquire(c, false); err != nil {
			t.Fatalf("day %d: %v", days, err)
		}
		s.release(c, new(0))
	}
}
