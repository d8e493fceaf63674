// Package clock tells time on a clock that runs while the machine is
// suspended. Go's own monotonic clock stops then, but a lease in Redis does not.
package clock

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Instant is a moment on this machine's clock. It means nothing elsewhere.
type Instant time.Duration

// Never is later than any other Instant.
const Never Instant = math.MaxInt64

// Now returns the current moment.
func Now() Instant {
	var now unix.Timespec
	read(&now)
	return Instant(now.Nano())
}

// Add returns the moment d after t, or Never if there is none.
func (t Instant) Add(d time.Duration) Instant {
	if d > 0 && t > Never-Instant(d) {
		return Never
	}
	return t + Instant(d)
}

// Until returns the time left before t.
func Until(t Instant) time.Duration { return time.Duration(t - Now()) }

// Since returns the time that has passed since t.
func Since(t Instant) time.Duration { return -Until(t) }

// Passed reports whether t has come.
func (t Instant) Passed() bool { return Now() >= t }

// LongestStep is short, so that a suspend is soon noticed.
const LongestStep = time.Second

// OnStep rounds t down to a whole second, so that one wake-up of the process
// serves all who sleep until then.
func (t Instant) OnStep() Instant { return t - t%Instant(LongestStep) }

// Step returns how long to sleep on Go's timers on the way to t.
func Step(t Instant) time.Duration {
	now := Now()
	return time.Duration(min(t, now.Add(LongestStep).OnStep()) - now)
}
