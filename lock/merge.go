package lock

import (
	"cmp"
	"slices"
)

// merge combines the views of the servers that answered.
func (q quorum) merge(key string, views tally) Status {
	status := Status{Key: key, IsUnused: true}
	isListed := map[string]bool{}
	var lastRun *runRecord
	for _, view := range views {
		for _, holder := range view.holders() {
			if !isListed[holder.ID] && q.mayHaveMajority(holder, views) {
				holder.IsSilent = holder.IsSilent && !slices.ContainsFunc(views, func(view answer) bool { return view.hears(holder.ID) })
				isListed[holder.ID], status.Holders = true, append(status.Holders, holder)
			}
		}
	}
	for _, w := range views.waiters() {
		if !isListed[w.ID] {
			isListed[w.ID], status.Waiters = true, append(status.Waiters, w)
		}
	}
	for _, view := range views {
		// A server that lost touch with a holder takes it for vanished.
		if run := view.Run; run.isLaterThan(lastRun) && (run.ExitCode != nil || !isListed[run.ID]) {
			lastRun = run
		}
		status.Now = later(status.Now, view.Now)
		status.LastSuccess = later(status.LastSuccess, view.LastSuccess)
		status.IsUnused = status.IsUnused && view.Unused && !view.Foreign
		status.isSettling = status.isSettling || view.Settling
	}
	status.LastRun = lastRun.export()
	if status.Schedules = mergeSchedules(views); len(status.Schedules) > 0 {
		status.NextDue = status.Schedules[0].NextDue
	}
	slices.SortStableFunc(status.Holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(a.Fence, b.Fence), a.Since.Compare(b.Since))
	})
	return status
}

func (r reply) hears(id string) bool {
	return slices.ContainsFunc(r.Holders, func(m storedMember) bool { return m.ID == id && !m.Silent })
}

// mergeSchedules takes the latest account of each schedule, and puts the one that ran last first.
func mergeSchedules(views tally) []Schedule {
	var accounts []tickRun
	lastSuccess := map[string]int64{}
	for _, view := range views {
		for _, account := range view.Schedules {
			id := account.Tick.Schedule
			accounts, lastSuccess[id] = append(accounts, account), max(lastSuccess[id], account.LastSuccess)
		}
	}
	slices.SortFunc(accounts, func(a, b tickRun) int { return cmp.Or(cmp.Compare(a.Tick.Schedule, b.Tick.Schedule), b.compare(a)) })
	accounts = slices.CompactFunc(accounts, func(a, b tickRun) bool { return a.Tick.Schedule == b.Tick.Schedule })
	slices.SortStableFunc(accounts, func(a, b tickRun) int { return cmp.Compare(b.fence(), a.fence()) })

	var schedules []Schedule
	for _, account := range accounts {
		account.LastSuccess = lastSuccess[account.Tick.Schedule]
		schedules = append(schedules, account.export())
	}
	return schedules
}

// mayHaveMajority counts the servers that have a holder, or did not answer, or
// would take it from the others in a repair (lua/ledger.lua).
func (q quorum) mayHaveMajority(h Holder, views tally) bool {
	if !q.hasSeveral() {
		return true
	}
	votes, isDetached := len(q)-len(views), h.Kind == KindDetached
	wouldSpread := slices.ContainsFunc(views, func(view answer) bool { return view.Hold.Fence == h.Fence && view.Hold.Revision > 0 })
	for _, view := range views {
		hasEnded := view.Run != nil && view.Run.ExitCode != nil
		switch {
		case isDetached && (hasEnded && view.Run.Fence > h.Fence || view.Hold.Fence > h.Fence || view.Hold.Fence == h.Fence && view.Hold.Released),
			hasEnded && view.Run.ID == h.ID:
			return false
		case isDetached && wouldSpread,
			slices.ContainsFunc(view.holders(), func(other Holder) bool { return other.ID == h.ID }):
			votes++
		}
	}
	return votes >= q.majority()
}

// waiters names each once, though several servers have it.
func (t tally) waiters() (waiters []Waiter) {
	isListed := map[string]bool{}
	for _, a := range t {
		for _, w := range a.Waiters {
			if !isListed[w.ID] {
				isListed[w.ID], waiters = true, append(waiters, w.waiter())
			}
		}
	}
	return waiters
}
