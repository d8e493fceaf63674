package lock

import (
	"testing"
	"time"
)

// A request that timed out may still be delivered, long after.

func TestLateRequestOfAnEarlierAttemptLeavesTheLeaseAlone(t *testing.T) {
	for _, name := range []string{"acquire", "renew", "release"} {
		b, caller := newBench(t), newMember("a")
		caller.Look, caller.Period = 1, time.Hour.Milliseconds()
		earlier := b.acquire(caller, true).Member
		caller.Look = 2
		holder := b.acquire(caller, true).Member
		b.acquire(newMember("rival"), true)
		b.run(step{Name: "revoke", Token: holder.Token}) // it is stopping its job

		b.pass(time.Second)
		b.run(step{Name: name, Member: &earlier, Refresh: 1})
		status := b.run(step{Name: "status"})
		if len(status.Holders) != 1 || status.Holders[0].ID != "a" || status.Holders[0].Deadline != holder.Deadline || status.NextDue == 0 {
			t.Errorf("after a late %s: %+v", name, status)
		}
	}
}

func TestLateRenewalDoesNotBringAFinishedRunBack(t *testing.T) {
	for _, isDeaf := range []bool{false, true} {
		b, caller := newBench(t), newMember("a")
		caller.Deaf, caller.Period, caller.RetryFailed = isDeaf, time.Hour.Milliseconds(), true
		hangUp := b.listen(caller)
		holder := b.acquire(caller, false).Member
		b.run(step{Name: "release", Member: &holder, ExitCode: new(0)})
		hangUp()

		b.run(step{Name: "renew", Member: &holder})
		if holders := b.run(step{Name: "status"}).Holders; len(holders) > 0 {
			t.Errorf("deaf %v: the lock is held by %+v", isDeaf, holders)
		}
		if runs := b.callAt(time.Hour, b.now+2*caller.TTL); runs != 0 {
			t.Errorf("deaf %v: the period ran again", isDeaf)
		}
	}
}
