package proc

import (
	"slices"
	"sync"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// A survey that reads many files rests afterwards, so that surveys take about a
// thousandth of a CPU however large the job.
const (
	freeReads   = 50
	restPerRead = 20 * time.Millisecond
)

// surveyor is what one survey leaves for the next.
type surveyor struct {
	busy      sync.Mutex // held for the length of a survey
	members   []int
	changedAt clock.Instant
	restUntil clock.Instant
}

// Survey looks, in the background, for process groups that the job has made,
// and extends the kernel's switch to them. It returns for how long earlier
// surveys have found the same processes.
func (j *Job) Survey() (quiet time.Duration) {
	s := &j.surveyor
	if !s.busy.TryLock() {
		return 0
	}
	if s.changedAt != 0 {
		quiet = clock.Since(s.changedAt)
	}
	if !s.restUntil.Passed() {
		s.busy.Unlock()
		return quiet
	}
	v := j.view()
	go func() {
		defer s.busy.Unlock()
		members, reads, _ := v.members()       // the next survey may find the rest
		watcher := j.guard.watcher.processID() // it may have started since the view was taken
		members = slices.DeleteFunc(members, func(pid int) bool { return pid == watcher })
		targets := v.targets(members)
		j.guard.kernel.cover(targets)
		j.seen.add(targets)
		v.Mark.restore(members)

		if !slices.Equal(members, s.members) {
			s.members, s.changedAt = members, clock.Now()
		}
		s.restUntil = clock.Now().Add(time.Duration(reads-freeReads) * restPerRead)
	}()
	return quiet
}
