package cli

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/redlock-run/redlock-run/lock"
)

// explainRefusal words why the lock was not granted. It returns nil where that is no failure.
func (in *invocation) explainRefusal(err error, request lock.Request, busyCode int) error {
	if skip, ok := errors.AsType[*lock.NotDueError](err); ok {
		return in.explainSkip(skip, request, busyCode)
	}
	if errors.Is(err, lock.ErrEnded) {
		return fmt.Errorf("%q: %w, so the job was not started", request.Key, err)
	}
	busy, ok := errors.AsType[*lock.BusyError](err)
	if !ok {
		return err
	}

	f := failf(busyCode, "%s", describeBusy(request.Key, busy))
	switch {
	case busyCode == 0:
		in.log.Debug(f.message)
		return nil
	case request.Wait > 0:
		f.message = fmt.Sprintf("gave up after %s: %s", humanDuration(request.Wait), f.message)
	case request.Period > 0:
		f.message = "this period's run is due, but " + f.message
	default:
		f.hint = "add --wait 10m to queue for it"
	}
	return f
}

func (in *invocation) explainSkip(skip *lock.NotDueError, request lock.Request, busyCode int) error {
	next := "it is next due at " + describeTime(skip.NextDue, skip.Now)
	if skip.Run == nil {
		in.log.Info(fmt.Sprintf("skipping %q: %s", request.Key, next))
		return nil
	}
	age := skip.Now.Sub(skip.Run.Started)
	run := fmt.Sprintf("this period's run was started by %s %s ago", describeWho(skip.Run.Who), humanDuration(age))
	if skip.Failed {
		return failf(busyCode, "not running %q: %s and failed; %s", request.Key, run, next)
	}

	report := in.log.Info
	if age <= request.Period/4 && !isTerminal(os.Stderr) {
		report = in.log.Debug // plainly the same tick on another host, and cron would mail it
	}
	report(fmt.Sprintf("skipping %q: %s; %s", request.Key, run, next))
	return nil
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
