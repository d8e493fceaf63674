package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestSlotsAreUniqueAndEachHasItsOwnLease(t *testing.T) {
	s := shared(t)
	var holders []job
	for slot := range 3 {
		holders = append(holders, s.hold("--slots", "3", "--ttl", "2s"))
		equal(t, "the slot", holders[slot].slot, fmt.Sprint(slot))
	}
	s.expect(75, "has 3 holders", "--slots", "3", "--", "true")
	s.expect(64, "held with 3 slots, but was asked for with 4 slots", "--slots", "4", "--", "true")
	s.expect(64, "held with 3 slots", "--", "true")
	equal(t, "a foreign SET NX", sharedServer.Do("set", s.key, "x", "nx"), "")

	first, second := s.queue("--slots", "3"), s.queue("--slots", "3")
	holders[1].Kill()
	equal(t, "the crashed holder's slot", ready(first).slot, "1")
	equal(t, "waiters left", len(s.status().Waiters), 1)
	holders[2].Finish()
	equal(t, "the released slot", ready(second).slot, "2")
	for _, p := range []*testkit.Process{holders[0].Process, first, second} {
		equal(t, "the key exists", sharedServer.Do("exists", s.key), "1")
		p.Finish()
	}
	s.expectFree()
}

func TestOneSlotIsAnExclusiveLockWithSlotZero(t *testing.T) {
	s := shared(t)
	equal(t, "the slot", s.hold("--slots", "1").slot, "0")
	s.expectBusy()
}

func TestReadersCannotStarveAWriter(t *testing.T) {
	s := shared(t)
	early := []job{s.hold("-s"), s.hold("-s")}
	s.expectBusy()
	writer := s.queue()
	s.expect(75, "", "-s", "--", "true")
	late := []*testkit.Process{s.queue("-s"), s.queue("-s")}

	early[0].Finish()
	equal(t, "waiters while one reader is left", len(s.status().Waiters), 3)
	early[1].Finish()
	ready(writer)
	equal(t, "holders beside the writer", len(s.status().Holders), 1)
	writer.Finish()
	ready(late[0])
	ready(late[1])
}

func TestFenceRisesAcrossFlushAll(t *testing.T) {
	s, server := own(t)
	log := s.file("", 0o644)
	for range 3 {
		s.succeed("--", probe, "work", log, "0s")
		s.succeed("--slots", "2", "--", probe, "work", log, "0s")
		server.Do("flushall")
	}
	equal(t, "runs", len(s.expectOrderlyWork(log)), 6)
}

func TestNestedRunSharesTheGrantAndDoesNotReleaseIt(t *testing.T) {
	s := shared(t)
	p := s.start("-c", `"$RUN" -k "$KEY" -- "$RUN" -k "$KEY-other" -- "$RUN" -k "$KEY" -s -- "$PROBE" hold </dev/null; exec "$PROBE" hold`)
	inner, outer := ready(p), ready(p)
	equal(t, "the token", inner.token, outer.token)
	equal(t, "the fence", inner.fence, outer.fence)
	s.expectBusy()
	p.Finish()
	s.expectFree()
}

func TestOuterReleaseWaitsForANestedRun(t *testing.T) {
	s := shared(t)
	outer := s.start("-c", `exec 3<&0; { "$RUN" -k "$KEY" -- "$PROBE" hold <&3 & } | head -1`)
	ready(outer)
	outer.ExpectExit(0)
	s.expectBusy()
	outer.Stdin.Close()
	ready(s.launch("--wait", "20"))
}

func TestNestingNeverStrengthensALock(t *testing.T) {
	s := shared(t)
	s.expect(64, "held shared, but was asked for exclusively", "-s", "--", binary, "-k", s.key, "--", "true")
	s.expect(64, "held with 2 slots", "--slots", "2", "--", binary, "-k", s.key, "--", "true")
	equal(t, "the slot under another lock", s.succeed("--slots", "2", "--", binary, "-k", s.key+"-2", "-c", "echo ${REDLOCK_SLOT-none}"), "none")

	recursion := s.file(`echo level; exec "$RUN" -k "$KEY" -- "$0"`, 0o755)
	p := s.using(releaseBinary).expect(64, "more than 32 deep", "--", recursion)
	equal(t, "levels", strings.Count(p.Stdout.All(), "level"), 33)
}

func TestStaleHeldVariableOpensNothing(t *testing.T) {
	s := shared(t)
	stale := s.succeed("--", "printenv", "REDLOCK_HELD")
	s.hold()
	s.with("REDLOCK_HELD=" + stale).expectBusy()
}

func TestEveryKeyExpires(t *testing.T) {
	s, server := own(t)
	expectExpiries := func() {
		t.Helper()
		keys := server.Client.Keys(t.Context(), "*").Val()
		for _, key := range keys {
			if !strings.HasPrefix(key, s.key) || server.Do("pttl", key) == "-1" {
				t.Fatalf("%q has no expiry, or does not begin with the lock's name", key)
			}
		}
		equal(t, "there are keys", len(keys) > 0, true)
	}
	holder, waiter := s.hold("--once-per", "1h"), s.queue("--ttl", "1h")
	expectExpiries()
	waiter.Kill()
	holder.Finish()
	expectExpiries()
	s.succeed("release", "--token", s.succeed("acquire", "--for", "forever"))
	expectExpiries()
}
