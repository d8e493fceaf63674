package history

import (
	"fmt"
	"slices"
	"time"
)

// Rule is a promise that a history can break.
type Rule string

// The rules.
const (
	Exclusion Rule = "never more holders than allowed"
	Fencing   Rule = "fences rise"
	Once      Rule = "at most one run per period"
	Service   Rule = "every waiter is served"
	Tidiness  Rule = "nothing is left behind"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
	At     Instant
	Calls  []Call // that took part
}

// Check returns every violation in the history.
func (h History) Check() []Violation {
	c := checker{History: h}
	byLock, ran := map[Lock][]Job{}, map[int]bool{}
	for _, job := range h.Jobs {
		lock := h.Calls[job.Call].Lock
		byLock[lock], ran[job.Call] = append(byLock[lock], job), true
	}
	for lock, jobs := range byLock {
		c.checkHolders(lock, jobs)
		if lock.Period > 0 {
			c.checkPeriods(lock.Period, jobs)
		}
	}
	for _, call := range h.Calls {
		if complaint := complaintAbout(call, ran[call.ID]); complaint != "" {
			c.report(Service, call.To, complaint, call.ID)
		}
	}
	for _, leftover := range h.Leftovers {
		c.report(Tidiness, Now(), leftover)
	}
	slices.SortStableFunc(c.found, func(a, b Violation) int { return int(a.At - b.At) })
	return c.found
}

type checker struct {
	History
	found []Violation
}

func (c *checker) report(rule Rule, at Instant, detail string, calls ...int) {
	v := Violation{Rule: rule, At: at, Detail: detail}
	for _, id := range calls {
		v.Calls = append(v.Calls, c.Calls[id])
	}
	c.found = append(c.found, v)
}

// checkHolders needs no count: if every slot is in range and has one holder at
// a time, there are never too many. An exclusive lock is the single slot 0.
func (c *checker) checkHolders(lock Lock, jobs []Job) {
	for i, job := range jobs {
		if job.Slot < 0 || job.Slot >= max(lock.Slots, 1) {
			c.report(Exclusion, job.From, fmt.Sprintf("there is no slot %d", job.Slot), job.Call)
		}
		for _, earlier := range slices.Backward(jobs[:i]) {
			if rule, detail := c.compare(earlier, job); rule != "" {
				c.report(rule, job.From, detail, earlier.Call, job.Call)
				break
			}
		}
	}
}

// compare returns the rule that two jobs of one lock break, if any.
func (c *checker) compare(earlier, later Job) (Rule, string) {
	// Jobs that may run side by side may also start in another order than they were granted.
	areRivals := earlier.Slot == later.Slot && (!c.Calls[earlier.Call].Shared || !c.Calls[later.Call].Shared)
	switch {
	case earlier.Token == later.Token: // steps under one `acquire`
	case areRivals && earlier.overlaps(later.Span):
		return Exclusion, fmt.Sprintf("two jobs ran together for %v", time.Duration(min(earlier.To, later.To)-later.From))
	case areRivals && earlier.Fence > later.Fence, earlier.Fence == later.Fence:
		return Fencing, fmt.Sprintf("fence %d came after %d", later.Fence, earlier.Fence)
	}
	return "", ""
}

// checkPeriods allows a run to be half a period early, but lets that never add
// up: n runs after any grant take at least n - 1/2 periods.
func (c *checker) checkPeriods(period time.Duration, jobs []Job) {
	for i, first := range jobs {
		// The grant itself is not seen, so take the earliest that it can have been.
		granted := c.Calls[first.Call].From
		if i > 0 {
			granted = max(granted, jobs[i-1].To)
		}
		for n, last := range jobs[i+1:] {
			if c.lostData(Span{granted, last.From}) {
				break // limit (b): lost data can repeat a period
			}
			if took := time.Duration(last.From - granted); took < time.Duration(n)*period+period/2-clockGrain {
				c.report(Once, last.From, fmt.Sprintf("%d runs within %v, with a period of %v", n+2, took, period), first.Call, last.Call)
				break
			}
		}
	}
}

// clockGrain is how finely a server tells the time of a grant.
const clockGrain = time.Millisecond

func (h History) lostData(during Span) bool {
	return slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.LosesData && f.overlaps(during) })
}

// The exit codes that a fault can explain.
const (
	exitNothingReleased = 1
	exitUnavailable     = 69
	exitBusy            = 75
	exitLost            = 76
	exitKilled          = 128 + 9
	exitTerminated      = 128 + 15
)

// complaintAbout returns what is wrong with the way that a call ended, if anything.
func complaintAbout(call Call, ran bool) string {
	hasPeriod := call.Lock.Period > 0
	var isExplained bool
	switch call.Exit {
	case Stuck:
		return "it was still there long after the last fault"
	case 0:
		isExplained = ran || hasPeriod || call.IsSubcommand
	case exitNothingReleased:
		isExplained = call.IsSubcommand
	case exitBusy: // with a period, also "this period's run failed"
		isExplained = !ran && (!call.Waits || hasPeriod)
	case exitUnavailable:
		isExplained = !ran && !call.Waits && !call.IsCalm
	case exitLost, exitKilled, exitTerminated:
		isExplained = !call.IsCalm
	}
	if isExplained {
		return ""
	}
	return fmt.Sprintf("nothing explains exit %d (its job ran: %t)", call.Exit, ran)
}
