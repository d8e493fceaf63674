package lock

import (
	"errors"
	"fmt"
	"time"
)

// verdict is what one look at the lock comes to: a grant, or why there is none.
type verdict struct {
	grant *reply

	obstacle obstacle
	err      error
	lookIn   time.Duration
}

type obstacle int

const (
	anotherHolder obstacle = iota
	unsettled              // a pause, a split vote or a roll call, which ends by itself
	outage
	refusal // looking again is pointless
)

// judge weighs the servers' answers to acquire.
func (c *claim) judge(t tally) verdict {
	if twins := t.where(func(a answer) bool { return errors.Is(a.err, ErrInvalid) }); len(twins) > 0 {
		return verdictOn(twins[0].err)
	}
	if grant := c.elect(t.saying(granted)); grant != nil {
		return verdict{grant: grant}
	}
	return c.judgeRefusal(t)
}

// elect returns the grant of a majority, with the highest fence and anchor among them.
func (c *claim) elect(votes tally) *reply {
	for _, vote := range votes {
		alike := votes.where(func(a answer) bool { return a.Member.Token == vote.Member.Token })
		if len(alike) < c.majority() {
			continue
		}
		if guests := alike.where(func(a answer) bool { return a.Member.Guest }); len(guests) > 0 {
			alike = guests // the fence is the host's
		}
		grant := alike[0].reply
		for _, a := range alike {
			grant.Member.Fence = max(grant.Member.Fence, a.Member.Fence)
			grant.Member.Anchor = max(grant.Member.Anchor, a.Member.Anchor)
		}
		return &grant
	}
	return nil
}

func (c *claim) judgeRefusal(t tally) verdict {
	if err := c.failure(t); err != nil {
		return verdictOn(err)
	}
	if skips := t.saying(notDue); len(skips) > 0 {
		// One server may have missed the release, or the holder's subscription.
		sound := skips.where(func(a answer) bool { return !a.Failed })
		return verdictOn(append(sound, skips...)[0].notDueError())
	}
	if clashes := t.saying(mismatch); len(clashes) > 0 {
		return verdictOn(invalidf("%q is held %s, but was asked for %s", c.request.Key, clashes[0].Holders[0].mode(), c.me.mode()))
	}
	if len(t.saying(ended)) >= c.veto() {
		return verdictOn(ErrEnded)
	}

	v := verdict{obstacle: anotherHolder, err: &BusyError{}, lookIn: retryDelay}
	blocked := t.saying(busy)
	if len(blocked) < c.veto() {
		v.obstacle, blocked = unsettled, append(blocked, t.saying(settling)...)
	}
	if len(blocked) > 0 {
		v.err, v.lookIn = blocked[0].busyError(), millis(blocked[0].LookIn)
	} else if len(t.saying(ended)) > 0 {
		v.err = ErrEnded
	}
	return v
}

// verdictOn says what to do about a failure.
func verdictOn(err error) verdict {
	switch {
	case errors.Is(err, ErrUnavailable):
		return verdict{obstacle: outage, err: err}
	case isLoss(err): // the grant slipped away before we could use it
		return verdict{obstacle: unsettled, err: &BusyError{}, lookIn: retryDelay}
	}
	return verdict{obstacle: refusal, err: err}
}

func (r reply) busyError() *BusyError {
	err := &BusyError{Holders: r.HolderCount, Place: r.Place}
	if holders := r.holders(); len(holders) > 0 {
		err.Holder = &holders[0]
	}
	return err
}

func (r reply) notDueError() *NotDueError {
	return &NotDueError{Run: r.Run.export(), Failed: r.Failed, Now: timeAt(r.Now), NextDue: timeAt(r.NextDue)}
}

func (m member) mode() string {
	switch {
	case m.Shared:
		return "shared"
	case m.Slots > 1:
		return fmt.Sprintf("with %d slots", m.Slots)
	}
	return "exclusively (1 slot)"
}
