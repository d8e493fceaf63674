package runner

import (
	"fmt"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/signals"
)

const (
	// pauseGrace lets the rest of the job act on Ctrl-Z, as by restoring the screen.
	pauseGrace = 100 * time.Millisecond
	// One could be a slow signal; this many show that our process group is orphaned.
	maxFutilePauses = 3
)

// jobControl makes the job and the wrapper, which are in two process groups,
// look like one job to a shell.
type jobControl struct {
	wantsTerminal bool

	pauseSignal  syscall.Signal // why a pause is coming
	withPeers    bool           // it has not reached the rest of our group
	pauseAt      clock.Instant
	futilePauses int // in a row, for the terminal, in which the kernel did not stop us

	isFrozen    bool // we stopped the job, and must renew before it continues
	continuedAt clock.Instant
}

// onPauseRequest handles a stop signal that was sent to us.
func (r *run) onPauseRequest(sig syscall.Signal) {
	if sig == syscall.SIGTTIN && r.terminal.IsLent() { // a neighbour in the pipeline wants to read
		r.terminal.Reclaim()
		r.wantsTerminal = false
		signals.ContinuePeers()
		return
	}
	r.job.SignalGroup(syscall.SIGTSTP)
	r.pauseSignal, r.withPeers = sig, false
	if r.status != nil { // no command is left to report its stop
		r.pauseAt = clock.Now()
	}
}

func (r *run) onJobStopped(sig syscall.Signal) {
	needsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	r.wantsTerminal = r.wantsTerminal || needsTerminal
	switch {
	case r.isFrozen || r.pauseAt != clock.Never:
	case r.pauseSignal != 0:
		r.pauseAt = clock.Now().Add(pauseGrace)
	case needsTerminal && r.terminal.IsOurs():
		r.terminal.Lend(r.job.PID)
		r.job.SignalGroup(syscall.SIGCONT)
	case needsTerminal && r.futilePauses >= maxFutilePauses:
		r.terminate()
		r.Log.Error(fmt.Sprintf("stopping the job under %q: it needs the terminal, but no shell is left to bring it to the foreground", r.Key))
	case needsTerminal && r.terminal.FD >= 0 || r.terminal.IsLent():
		r.pauseSignal, r.withPeers, r.pauseAt = sig, true, clock.Now().Add(pauseGrace)
	default: // someone else stopped it, as a debugger does; it keeps the lock
	}
}

// pause stops the whole job and then us, since a stopped wrapper renews nothing.
func (r *run) pause() clock.Instant {
	if !r.pauseAt.Passed() {
		return r.pauseAt
	}
	if r.job.Freeze() {
		r.job.SetDeadline(clock.Never) // it cannot run, so it need not die before `fg`
	}
	r.terminal.Reclaim()
	if signals.Stop(r.pauseSignal, r.withPeers) || r.pauseSignal == syscall.SIGTSTP {
		r.futilePauses = 0
	} else {
		r.futilePauses++
	}

	r.pauseSignal, r.pauseAt = 0, clock.Never
	r.isFrozen, r.continuedAt = true, clock.Now()
	r.lease.RenewNow()
	return clock.Never
}

func (r *run) thaw() {
	if !r.isFrozen {
		return
	}
	r.isFrozen = false
	if r.wantsTerminal && r.terminal.IsOurs() {
		r.terminal.Lend(r.job.PID)
	}
	r.job.SignalAll(syscall.SIGCONT)
}
