package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestSlotsAreUniqueAndEachHasItsOwnLease(t *testing.T) {
	c := onSharedServer(t)
	var holders []job
	for slot := range 3 {
		holders = append(holders, c.hold("--slots", "3", "--ttl", "2s"))
		equal(t, "the slot", holders[slot].slot, fmt.Sprint(slot))
	}
	c.expectExit(75, "has 3 holders", "--slots", "3", "--", "true")
	equal(t, "a foreign SET NX", sharedServer.Do("set", c.key, "x", "nx"), "")

	first, second := c.queue("--slots", "3"), c.queue("--slots", "3")
	holders[1].Kill()
	equal(t, "the crashed holder's slot", awaitJob(first).slot, "1")
	equal(t, "waiters left", len(c.status().Waiters), 1)
	holders[2].Finish()
	equal(t, "the released slot", awaitJob(second).slot, "2")
	for _, p := range []*testkit.Process{holders[0].Process, first, second} {
		equal(t, "the key exists", sharedServer.Do("exists", c.key), "1")
		p.Finish()
	}
	c.expectFree()
}

func TestOneSlotIsAnExclusiveLockWithSlotZero(t *testing.T) {
	c := onSharedServer(t)
	equal(t, "the slot", c.hold("--slots", "1").slot, "0")
	c.expectBusy()
}

func TestReadersCannotStarveAWriter(t *testing.T) {
	c := onSharedServer(t)
	early := []job{c.hold("-s"), c.hold("-s")}
	c.expectBusy()
	writer := c.queue()
	c.expectExit(75, "", "-s", "--", "true")
	late := []*testkit.Process{c.queue("-s"), c.queue("-s")}

	early[0].Finish()
	equal(t, "waiters while one reader is left", len(c.status().Waiters), 3)
	early[1].Finish()
	awaitJob(writer)
	equal(t, "holders beside the writer", len(c.status().Holders), 1)
	writer.Finish()
	awaitJob(late[0])
	awaitJob(late[1])
}

func TestFenceRisesAcrossFlushAll(t *testing.T) {
	c, server := onOwnServer(t)
	for range 3 {
		c.mustRun("--", probe, "work", c.log, "0s")
		c.mustRun("--slots", "2", "--", probe, "work", c.log, "0s")
		server.Do("flushall")
	}
	equal(t, "runs", len(c.expectRisingFences(c.log)), 6)
}

func TestNestedRunSharesTheGrantAndDoesNotReleaseIt(t *testing.T) {
	c := onSharedServer(t)
	p := c.start("-c", `"$RUN" -k "$KEY" -- "$RUN" -k "$KEY-other" -- "$RUN" -k "$KEY" -s -- "$PROBE" hold </dev/null; exec "$PROBE" hold`)
	inner, outer := awaitJob(p), awaitJob(p)
	equal(t, "the token", inner.token, outer.token)
	equal(t, "the fence", inner.fence, outer.fence)
	c.expectBusy()
	p.Finish()
	c.expectFree()
}

func TestOuterReleaseWaitsForANestedRun(t *testing.T) {
	c := onSharedServer(t)
	outer := c.start("-c", `exec 3<&0; { "$RUN" -k "$KEY" -- "$PROBE" hold <&3 & } | head -1`)
	awaitJob(outer)
	outer.ExpectExit(0)
	c.expectBusy()
	outer.Stdin.Close()
	awaitJob(c.startProbe("--wait", "20"))
}

func TestStaleHeldVariableOpensNothing(t *testing.T) {
	c := onSharedServer(t)
	stale := c.mustRun("--", "printenv", "REDLOCK_HELD")
	c.hold()
	c.withEnv("REDLOCK_HELD=" + stale).expectBusy()
}

func TestEveryKeyExpires(t *testing.T) {
	c, server := onOwnServer(t)
	expectExpiries := func() {
		t.Helper()
		keys := server.Client.Keys(t.Context(), "*").Val()
		for _, key := range keys {
			if !strings.HasPrefix(key, c.key) || server.Do("pttl", key) == "-1" {
				t.Fatalf("%q has no expiry, or does not begin with the lock's name", key)
			}
		}
		equal(t, "there are keys", len(keys) > 0, true)
	}
	holder, waiter := c.hold("--once-per", "1h"), c.queue("--ttl", "1h")
	expectExpiries()
	waiter.Kill()
	holder.Finish()
	expectExpiries()
	c.mustRun("release", "--token", c.mustRun("acquire", "--for", "forever"))
	expectExpiries()
}
