// Package history describes what happened in a chaos run, and judges it.
// It imports nothing of the product, so that the two cannot share a mistake.
package history

import (
	"time"

	"golang.org/x/sys/unix"
)

// Instant is a reading of the monotonic clock, which all processes share.
type Instant time.Duration

// Now reads the clock.
func Now() Instant {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every system has this clock
	return Instant(now.Nano())
}

// Span is a stretch of time.
type Span struct{ From, To Instant }

func (s Span) overlaps(other Span) bool { return s.From <= other.To && other.From <= s.To }

// Lock is a key and the terms on which all its callers agree.
type Lock struct {
	Key    string
	Slots  int           // 0 if it has none
	Period time.Duration // 0 if it has none
}

// Call is one wrapper, as seen from outside.
type Call struct {
	Span
	ID     int
	Lock   Lock
	Shared bool
	Waits  bool // for ever
	IsCalm bool // it began after the last fault had healed

	IsSubcommand bool // and so has no job

	Options string
	Exit    int // as a shell reports it, or Stuck
	Stderr  string
}

// Stuck is the Exit of a call that never ended.
const Stuck = -1

// Fault is something that was done to the system.
type Fault struct {
	Span
	Name, Target string
	LosesData    bool
}

// History is all that is known about one run.
type History struct {
	Calls  []Call
	Jobs   []Job // in the order in which they started
	Faults []Fault
	// Leftovers names the processes and keys that outlasted every call.
	Leftovers []string
}
