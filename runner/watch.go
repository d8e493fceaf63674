package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/proc"
	"github.com/redlock-run/redlock-run/internal/tty"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/signals"
)

const (
	// The job's processes are surveyed often at first, when most groups are made.
	firstSurvey   = 10 * time.Millisecond
	longestSurvey = 500 * time.Millisecond

	sweepInterval = 20 * time.Millisecond // between rounds of KILL
	killPatience  = time.Second           // after that, a process has survived KILL
)

// run is the state of the event loop. Only that loop touches it.
type run struct {
	Config
	lease    Lease
	job      *proc.Job
	terminal *tty.Terminal
	caught   signals.Catcher
	jobControl

	status       *syscall.WaitStatus // how the command ended, once it has
	wasToldToEnd bool                // by a signal that we forwarded
	stopCode     int                 // why we stopped the job, if we did

	started, surveyAt, killAt clock.Instant
	killedAt                  clock.Instant // of the first KILL
	isTerminating             bool
	hasWarnedOfLoss           bool
	hasNamedSurvivors         bool
}

// watch returns when the lock may pass on.
func (r *run) watch() {
	r.started, r.killAt, r.pauseAt = clock.Now(), clock.Never, clock.Never
	r.surveyAt = r.started.Add(firstSurvey)
	timer := time.NewTimer(firstSurvey)
	defer timer.Stop()

	for !r.isOver() {
		// Each of these acts if its time has come, and says when that next is.
		timer.Reset(clock.Step(min(r.pause(), r.guardLease(), r.limitRuntime(), r.cleanUp(), r.survey())))
		select {
		case sig := <-r.caught:
			r.forward(signals.Number(sig))
		case status := <-r.job.Changes():
			if status.Stopped() {
				r.onJobStopped(status.StopSignal())
			} else {
				r.status = &status
			}
		case <-r.job.Reaped():
		case <-r.lease.Changed():
		case <-timer.C:
		}
	}
}

func (r *run) isOver() bool {
	if r.hasNamedSurvivors && r.stopCode == ExitLost {
		return true // we have no lock left to keep for them
	}
	return r.status != nil && (!r.WaitAll && !r.wasCutShort() || r.job.IsGone())
}

// wasCutShort reports whether the command, which has ended, did not do so by
// itself. What it leaves behind is then unfinished work, and no daemon.
func (r *run) wasCutShort() bool {
	// How a shell reports a child's death by HUP, INT, QUIT, KILL or TERM.
	relaysDeath := slices.Contains([]int{129, 130, 131, 137, 143}, r.status.ExitStatus())
	return r.status.Signaled() || relaysDeath || r.wasToldToEnd || r.stopCode != 0
}

// forward starts no countdown: the job may take as long as it likes to shut down.
func (r *run) forward(sig syscall.Signal) {
	r.wasToldToEnd = r.wasToldToEnd || signals.EndsJob(sig)
	switch signals.TargetOf(sig) {
	case signals.Group:
		r.job.SignalGroup(sig)
	case signals.Command:
		if r.status == nil {
			r.job.SignalCommand(sig)
		}
	case signals.Pause:
		r.onPauseRequest(sig)
	case signals.Nobody:
		return
	}
	r.Log.Debug("forwarded a signal", "signal", sig.String())
}

// guardLease keeps the dead man's switch ahead of the lease's end, and stops
// the job before that end.
func (r *run) guardLease() clock.Instant {
	outlook := r.lease.Outlook(r.KillAfter)
	if r.ContinueOnLoss {
		if outlook.Lost != nil && !r.hasWarnedOfLoss {
			r.hasWarnedOfLoss = true
			r.Log.Warn(fmt.Sprintf("lost %q, but the job goes on and may run twice: %s", r.Key, lossReason(outlook)))
		}
		r.thaw()
		return clock.Never
	}

	switch {
	case outlook.Kill.Passed() || r.isFrozen && outlook.Lost != nil:
		r.kill()
		r.job.SetDeadline(clock.Never) // the job is dead; let us live to say why
		r.reportLoss(outlook)
		return clock.Never
	case r.isFrozen && outlook.Confirmed < r.continuedAt:
		return outlook.Kill
	}
	r.job.SetDeadline(outlook.End)
	r.thaw()
	if !outlook.Term.Passed() {
		return outlook.Term
	}
	r.terminate()
	r.reportLoss(outlook)
	return outlook.Kill
}

// reportLoss is called after the signal is sent, since stderr may block.
func (r *run) reportLoss(outlook lock.Outlook) {
	if r.stopCode != ExitLost {
		r.stopCode = ExitLost
		r.Log.Error(fmt.Sprintf("lost %q, so stopping the job: %s", r.Key, lossReason(outlook)))
	}
}

func lossReason(outlook lock.Outlook) string {
	reason := "the lease could not be renewed in time"
	if outlook.Lost != nil {
		reason = outlook.Lost.Error()
	}
	if outlook.Trouble != nil {
		reason += " (" + outlook.Trouble.Error() + ")"
	}
	return reason
}

func (r *run) limitRuntime() clock.Instant {
	if r.MaxRuntime == 0 || r.stopCode != 0 {
		return clock.Never
	}
	if limit := r.started.Add(r.MaxRuntime); !limit.Passed() {
		return limit
	}
	r.terminate()
	r.stopCode = ExitTimedOut
	r.Log.Error(fmt.Sprintf("stopping the job under %q: it has run for the %v that --max-runtime allows", r.Key, r.MaxRuntime))
	return clock.Never
}

// cleanUp ends what a command that was cut short left behind, and follows TERM with KILL.
func (r *run) cleanUp() clock.Instant {
	if r.stopCode != 0 || r.status != nil && r.wasCutShort() {
		r.terminate()
	}
	if !r.killAt.Passed() {
		return r.killAt
	}
	r.kill()
	if !r.hasNamedSurvivors && r.killedAt.Add(killPatience).Passed() {
		r.hasNamedSurvivors = true
		r.Log.Error(fmt.Sprintf("still running under %q after KILL: %s", r.Key, strings.Join(r.job.Survivors(), ", ")))
	}
	if r.hasNamedSurvivors {
		return clock.Now().Add(longestSurvey)
	}
	return clock.Now().Add(sweepInterval)
}

func (r *run) terminate() {
	if r.isTerminating || r.isFrozen {
		return
	}
	r.isTerminating, r.killAt = true, clock.Now().Add(r.KillAfter)
	r.job.Terminate()
	r.Log.Debug("sent TERM to the job's processes")
}

func (r *run) kill() {
	r.job.SignalAll(syscall.SIGKILL)
	r.isTerminating, r.killAt, r.killedAt = true, 0, cmp.Or(r.killedAt, clock.Now())
}

func (r *run) survey() clock.Instant {
	if r.surveyAt.Passed() {
		r.job.CoverNewGroups()
		r.caught.CatchRest()
		if r.status != nil && r.terminal.IsLent() {
			r.terminal.ReclaimIfAbandoned()
		}
		r.surveyAt = clock.Now().Add(min(-clock.Until(r.started), longestSurvey))
	}
	return r.surveyAt
}
