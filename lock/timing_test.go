package lock

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock/cron"
)

func TestOutlookUnderAPartition(t *testing.T) {
	const ms = Instant(time.Millisecond)
	for _, c := range []struct {
		ttl, grace      time.Duration
		term, kill, end Instant
	}{
		{30 * time.Second, 10 * time.Second, 19695 * ms, 29445 * ms, 29695 * ms},
		{30 * time.Second, time.Hour, 19695 * ms, 29445 * ms, 29695 * ms},
		{30 * time.Second, 0, 29445 * ms, 29445 * ms, 29695 * ms},
		{300 * time.Millisecond, time.Second, 192 * ms, 277 * ms, 292 * ms},
	} {
		if got, want := outlookAt(0, c.ttl, c.grace), (Outlook{Term: c.term, Kill: c.kill, End: c.end}); got != want {
			t.Errorf("TTL %v, grace %v: got %+v, want %+v", c.ttl, c.grace, got, want)
		}
	}
}

// scriptDurations returns the constants of lua/timing.lua.
func scriptDurations(t *testing.T) map[string]time.Duration {
	source, err := luaFiles.ReadFile("lua/timing.lua")
	testkit.Must(t, err)
	var numbers map[string]float64
	testkit.Must(t, json.Unmarshal([]byte(server.Do("eval", "return cjson.encode((function() "+string(source)+" end)())", "0")), &numbers))
	durations := map[string]time.Duration{}
	for name, ms := range numbers {
		durations[name] = millis(int64(min(ms, 1e12)))
	}
	if numbers["FOREVER"] != foreverDeadline {
		t.Errorf("for ever is %v in Lua", numbers["FOREVER"])
	}
	return durations
}

func TestScriptAndScheduleAgreeOnHowEarlyACallMayCome(t *testing.T) {
	hourly, err := cron.Parse("0 * * * *", time.UTC)
	testkit.Must(t, err)
	tick := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	earliest := tick.Add(-scriptDurations(t)["EARLY"])
	if !hourly.TickOf(earliest).At.Equal(tick) || hourly.TickOf(earliest.Add(-time.Millisecond)).At.Equal(tick) {
		t.Errorf("calls for the tick of %v do not begin at %v", tick, earliest)
	}
}

// These are the inequalities of docs/protocol.md, by the same numbers.
func TestTimingInequalitiesHold(t *testing.T) {
	const (
		connecting = 500 * time.Millisecond // what the protocol allows for a new connection and a request
		synRetry   = time.Second
	)
	lua := scriptDurations(t)
	below := func(name string, less, more time.Duration) {
		if less >= more {
			t.Errorf("%s: %v is not below %v", name, less, more)
		}
	}
	below("T3", pollInterval+connecting, lua["ANSWER"])
	below("T4", max(pingInterval, synRetry)+holderBackOff+connecting, lua["RESTART_PAUSE"])
	below("T5", primaryInterval+holderBackOff+connecting, lua["FAILOVER_PAUSE"])
	below("T6", lua["FAILOVER_PAUSE"]+lua["ANSWER"], settlingGrace)
	below("T7", DefaultTTL, lua["USUAL_TTL"]+1)
	below("T7", MaxTTL, lua["LONGEST_TTL"]+1)
	below("T8", lua["CLAIM"]+lua["ANSWER"], settlingGrace)

	for ttl := MinTTL; ttl <= MaxTTL; ttl += ttl / 10 {
		o := outlookAt(0, ttl, Forever)
		below("T1", time.Duration(o.Kill), time.Duration(o.End))
		below("T1", time.Duration(o.End), ttl)
		below("T2", renewInterval(ttl, false)+ttl/3+min(holderBackOff, ttl/20), time.Duration(o.Term))
		below("T5", renewInterval(ttl, true), primaryInterval+1)
	}
}
