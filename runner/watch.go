package runner

import (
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
	// Surveys are frequent at first, when most process groups are made, and rare
	// while the job's processes stay the same.
	busySurvey = time.Second
	idleSurvey = 5 * time.Second

	sweepInterval = 20 * time.Millisecond // between rounds of KILL
	killPatience  = time.Second           // after that, a process has survived KILL
)

// phase is how far the job is from being gone. It only ever advances.
type phase int

const (
	running     phase = iota
	terminating       // the job has had the stop signal
	killing           // it gets KILL, again and again
	unkillable        // some of it has survived that, and has been named
)

// request is the most that a signal has asked of us.
type request int

const (
	noRequest    request = iota
	vagueRequest         // it would end a wait, but a job may take it for something else
	endRequest
)

// run is the state of the event loop. Only that loop touches it, and the loop
// waits for nothing but its next event.
type run struct {
	Config
	lease     Lease
	job       *proc.Job
	deadlines *deadlines
	terminal  *tty.Terminal
	caught    signals.Catcher
	jobControl

	phase       phase
	phaseEnd    clock.Instant       // of terminating and of killing
	status      *syscall.WaitStatus // how the command ended, once it has
	hadTerminal bool                // when it ended; the clean-up may take the terminal back
	received    request
	stopCode    int // why we stopped the job, if we did

	started, surveyAt clock.Instant
	warned            []string // events
}

// watch returns when the lock may pass on.
func (r *run) watch() {
	done := make(chan struct{})
	defer close(done)
	go r.deadlines.follow(done)
	r.started = clock.Now()
	r.surveyAt = r.started.Add(proc.ShortJob)
	timer := time.NewTimer(proc.ShortJob)
	defer timer.Stop()

	for {
		r.reap()
		if r.isOver() {
			return
		}
		r.pauseIfDue()
		outlook := r.lease.Outlook(r.KillAfter)
		r.guardLease(outlook)
		r.limitRuntime()
		r.cleanUp()
		r.survey()

		// This timer stops during a suspend, but the lease's own loop soon wakes us.
		timer.Reset(clock.Until(r.nextDue(outlook)))
		select {
		case sig := <-r.caught:
			r.forward(signals.Number(sig))
		case <-r.job.Changed():
		case <-r.deadlines.moved:
		case <-timer.C:
		}
	}
}

// nextDue returns when the loop must act, if no event comes first.
func (r *run) nextDue(outlook lock.Outlook) clock.Instant {
	due := []clock.Instant{r.surveyAt, r.runtimeEnd(), r.pauseDue(), r.leaseDue(outlook)}
	switch {
	case r.phase == killing, r.phase == terminating && r.status != nil:
		// Not every kernel tells us when an orphan ends.
		due = append(due, r.phaseEnd, clock.Now().Add(sweepInterval))
	case r.phase == terminating:
		due = append(due, r.phaseEnd)
	}
	return slices.Min(due)
}

func (r *run) reap() {
	for _, status := range r.job.Reap() {
		if status.Stopped() {
			r.onJobStopped(status.StopSignal())
			continue
		}
		r.status, r.hadTerminal = &status, r.terminal.IsLent()
		if status.Signaled() && r.job.IsOverdue() { // the watcher was quicker than we were
			r.killForLoss(r.lease.Outlook(0))
		}
	}
}

func (r *run) isOver() bool {
	if r.phase == unkillable && r.stopCode == ExitLost {
		return true // we have no lock left to keep for them
	}
	return r.status != nil && (!r.WaitAll && !r.wasCutShort() || r.job.IsGone())
}

// wasCutShort reports whether the command, which has ended or been stopped, did not
// end by itself. What it leaves behind is then unfinished work, and no daemon.
func (r *run) wasCutShort() bool {
	if r.stopCode != 0 {
		return true
	}
	// How a shell reports a child's death by HUP, INT, QUIT, KILL or TERM.
	relaysDeath := slices.Contains([]int{129, 130, 131, 137, 143}, r.status.ExitStatus())
	return r.status.Signaled() || relaysDeath || r.received == endRequest
}

// forward starts no countdown: the job may take as long as it likes to shut down.
func (r *run) forward(sig syscall.Signal) {
	if signals.EndsWait(sig) {
		r.received = max(r.received, vagueRequest)
	}
	switch target := signals.TargetOf(sig, r.terminal.Exists()); {
	case signals.EndsJob(sig):
		r.received = endRequest
		r.job.TerminateGroup(sig)
	case sig == syscall.SIGCONT && r.pause >= pausing:
		return // only a confirmed lease continues the job
	case target == signals.Pause:
		r.onPauseRequest(sig)
	case target == signals.Group, sig == syscall.SIGHUP && r.status != nil:
		r.job.SignalGroup(sig)
	default:
		r.job.SignalCommand(sig)
	}
	r.Log.Debug("forwarded "+signals.Name(sig)+" to the job", "event", "signal_forwarded", "signal", signals.Name(sig))
}

// guardLease stops the job before the lease ends.
func (r *run) guardLease(outlook lock.Outlook) {
	switch {
	case r.ContinueOnLoss:
		if outlook.Lost != nil {
			reason := lossReason(outlook)
			r.warnOnce("lock_lost", fmt.Sprintf("lost %q, but the job goes on and may run twice: %s", outlook.Key, reason), reason)
		}
		r.thaw()
	case outlook.Kill.Passed() || r.job.IsOverdue() || r.pause == frozen && outlook.Lost != nil:
		r.killForLoss(outlook)
	case r.pause == frozen && outlook.Confirmed < r.pauseAt: // no renewal since we woke
	default:
		r.thaw()
		if outlook.Term.Passed() {
			r.terminate()
			r.reportLoss(outlook)
		}
	}
}

// leaseDue returns when guardLease must act, unless the lease is renewed.
func (r *run) leaseDue(outlook lock.Outlook) clock.Instant {
	switch {
	case r.ContinueOnLoss, r.stopCode == ExitLost && r.phase >= killing && outlook.Kill.Passed():
		return clock.Never
	case r.stopCode == ExitLost, r.pause == frozen:
		return outlook.Kill
	default:
		return outlook.Term
	}
}

func (r *run) killForLoss(outlook lock.Outlook) {
	r.kill()
	r.deadlines.set(jobOnly)
	r.reportLoss(outlook)
}

func (r *run) reportLoss(outlook lock.Outlook) {
	if r.stopCode != ExitLost {
		r.stopCode = ExitLost
		reason := lossReason(outlook)
		r.Log.Error(fmt.Sprintf("lost %q, so stopping the job: %s", outlook.Key, reason), "event", "lock_lost", "reason", reason)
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

func (r *run) runtimeEnd() clock.Instant {
	if r.MaxRuntime == 0 || r.stopCode != 0 {
		return clock.Never
	}
	return r.started.Add(r.MaxRuntime)
}

func (r *run) limitRuntime() {
	if r.runtimeEnd().Passed() {
		r.stopCode = ExitTimedOut
		r.Log.Error(fmt.Sprintf("stopping the job under %q: it has run for the %v that --max-runtime allows", r.Key, r.MaxRuntime),
			"event", "max_runtime_passed", "max_runtime_ms", r.MaxRuntime.Milliseconds())
	}
}

// cleanUp takes a job that must end, or what its command left unfinished, through the phases.
func (r *run) cleanUp() {
	switch r.phase {
	case running:
		if r.stopCode != 0 || r.status != nil && r.wasCutShort() {
			r.terminate()
		}
	case terminating:
		if r.phaseEnd.Passed() {
			r.kill()
		}
	case killing, unkillable:
		r.job.Kill()
		if r.phase == killing && r.phaseEnd.Passed() {
			r.phase = unkillable
			survivors := r.job.Survivors()
			r.Log.Error(fmt.Sprintf("still running under %q after KILL: %s", r.Key, strings.Join(survivors, ", ")),
				"event", "kill_survived", "processes", survivors)
		}
	}
}

// terminate leaves a frozen job alone, since the stop signal would wake it.
func (r *run) terminate() {
	if r.phase != running || r.pause == frozen {
		return
	}
	r.job.Terminate(r.StopSignal)
	r.phase, r.phaseEnd = terminating, clock.Now().Add(r.KillAfter)
	name := signals.Name(r.StopSignal)
	r.Log.Debug("sent "+name+" to the job's processes", "event", "job_stopping", "signal", name)
}

func (r *run) kill() {
	if r.phase < killing {
		r.job.Kill()
		r.phase, r.phaseEnd = killing, clock.Now().Add(killPatience)
	}
}

// survey does what only a job that lasts is worth.
func (r *run) survey() {
	age := clock.Since(r.started)
	if age < proc.ShortJob {
		return
	}
	r.reinforce()
	if !r.surveyAt.Passed() {
		return
	}
	if r.surveyAt == r.started.Add(proc.ShortJob) {
		go r.caught.CatchRest()
	}
	interval := min(age, busySurvey)
	if quiet := r.job.Survey(); r.status == nil && quiet > 2*busySurvey {
		interval = min(quiet/2, idleSurvey)
	}
	if r.status != nil && r.terminal.IsLent() {
		r.terminal.ReclaimIfAbandoned()
	}
	if r.surveyAt = clock.Now().Add(interval); interval > busySurvey {
		r.surveyAt = r.surveyAt.OnStep()
	}
}

func (r *run) reinforce() {
	if err := r.job.Reinforce(); err != nil {
		const format = "cannot start the watcher, so a new process group under %q could outlive a killed wrapper: %v"
		r.warnOnce("watcher_failed", fmt.Sprintf(format, r.Key, err), err.Error())
	}
}

func (r *run) warnOnce(event, message, reason string) {
	if !slices.Contains(r.warned, event) {
		r.warned = append(r.warned, event)
		r.Log.Warn(message, "event", event, "reason", reason)
	}
}
