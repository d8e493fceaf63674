package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/redlock-run/redlock-run/lock"
)

// explainRefusal words why the lock was not granted. It returns nil where that is no failure.
func (r *requester) explainRefusal(err error) error {
	request := r.request
	if skip, ok := errors.AsType[*lock.NotDueError](err); ok {
		return r.explainSkip(skip)
	}
	if errors.Is(err, lock.ErrEnded) {
		return classify(fmt.Errorf("%w, so the job was not started", err)).
			withHint("if it should still be held, compare your token with the one that redlock-run status shows")
	}
	busy, ok := errors.AsType[*lock.BusyError](err)
	if !ok {
		return err
	}

	f := failf(r.busyCode, "busy", "%s", describeBusy(busy)).with(busyFacts(busy)...)
	switch missesTick := request.HasSchedule() && !request.RunNow; {
	case r.busyCode == 0 && !missesTick:
		logEvent(r.log, slog.LevelDebug, f.event, f.message, f.facts...)
		return nil
	case request.Wait > 0:
		f.message = fmt.Sprintf("gave up after %s: %s", humanDuration(request.Wait), f.message)
	case missesTick:
		f.message = "this tick's run is due, but " + f.message
		f.hint = "add --wait 10m to run it late"
	default:
		f.hint = "add --wait 10m to queue for it"
	}
	if h := busy.Holder; h != nil && h.Kind == lock.KindDetached && h.ExpiresIn > 10*time.Minute {
		f.hint = "this is a freeze, so a short wait will not help; redlock-run status shows how to release it"
	}
	return f
}

// explainSkip is silent only about the job's own tick, since cron mails all output.
func (r *requester) explainSkip(skip *lock.NotDueError) error {
	tick := "its tick"
	if !skip.Tick.IsZero() {
		tick = "the tick of " + skip.Tick.Format(time.RFC3339)
	}
	run, next := tick+" has been used up", "it is next due at "+describeTime(skip.NextDue, skip.Now)
	if skip.Run != nil {
		run = fmt.Sprintf("%s was started by %s %s ago", tick, skip.Run.Label(), humanDuration(skip.Now.Sub(skip.Run.Started)))
	}
	if skip.Failed {
		return failf(r.busyCode, "period_failed", "not running %q: %s and failed; %s", r.request.Key, run, next).
			with(skipFacts(skip)...).withHint("add --run-now to run it again")
	}

	level := slog.LevelInfo
	if skip.Doubt == lock.NoDoubt && !isTerminal(os.Stderr) {
		level = slog.LevelDebug
	}
	logEvent(r.log, level, "skipped", fmt.Sprintf("skipping %q: %s; %s", r.request.Key, run, next), skipFacts(skip)...)
	logHint(r.log, level, cureFor(skip.Doubt, r.request))
	return nil
}

func cureFor(doubt lock.Doubt, request lock.Request) string {
	const runNow = "add --run-now to run it regardless"
	switch {
	case doubt == lock.OtherProgram:
		return "that was another program; give each job a --key of its own"
	case doubt == lock.OtherArgs:
		return "that was another command line on this host; give each job a --key of its own"
	case doubt == lock.NoDoubt:
		return runNow
	case request.Cron == nil:
		return runNow + "; if a scheduler made this call, give --once-per its cron expression"
	}
	return runNow + "; if a scheduler made this call, check that --once-per is its schedule, and that the hosts agree on the time and the zone"
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
