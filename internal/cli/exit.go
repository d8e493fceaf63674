package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/internal/proc"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/runner"
)

// The codes of sysexits.h, where it has one.
const (
	exitFailed      = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitSoftware    = 70
	exitBusy        = 75
	exitDenied      = 77
	exitCancelled   = 79
)

// ExitCodes documents the exit status.
var ExitCodes = [][2]string{
	{"the job's", "The job ran. If signal n killed it, the status is 128+n."},
	{"0", "The job succeeded, or --once-per skipped it."},
	{"1", "status --max-age found no recent success; release, cancel or forget changed nothing; or a check of doctor failed."},
	{"64", "The command line or a setting is wrong."},
	{"69", "Redis is unreachable, or cannot grant locks."},
	{"70", "The lock's records in Redis are damaged, or redlock-run has a bug."},
	{"75", "The lock is busy, the wait ran out, or this tick has already run and failed. The job did not start."},
	{"76", "The lock was lost and the job was stopped, or the lock of --token has ended."},
	{"77", "A login, permission or certificate was refused."},
	{"79", "The wait was cancelled or superseded. The job did not start."},
	{"124", "The job ran longer than --max-runtime, and was stopped."},
	{"126, 127", "The command cannot be run, or was not found."},
}

// failure is an error that knows its exit code, and its log record.
type failure struct {
	code    int
	event   string
	message string
	facts   []slog.Attr
	hint    string
}

func (f *failure) Error() string { return f.message }

func failf(code int, event, format string, args ...any) *failure {
	return &failure{code: code, event: event, message: fmt.Sprintf(format, args...)}
}

func usagef(format string, args ...any) *failure {
	return failf(exitUsage, "usage_error", format, args...)
}

func (f *failure) with(facts ...slog.Attr) *failure {
	f.facts = append(f.facts, facts...)
	return f
}

func (f *failure) withHint(hint string) *failure {
	f.hint = hint
	return f
}

func (f *failure) report(log *slog.Logger) {
	logEvent(log, slog.LevelError, f.event, f.message, append(f.facts, slog.Int("exit_code", f.code))...)
	if f.hint != "" {
		logHint(log, slog.LevelInfo, f.hint)
	}
}

func classify(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	if start, ok := errors.AsType[*proc.StartError](err); ok {
		return failf(start.ExitCode(), "start_failed", "%v", err)
	}
	if cancel, ok := errors.AsType[*lock.CancelledError](err); ok {
		event := map[bool]string{true: "superseded", false: "cancelled"}[cancel.IsSuperseded]
		return failf(exitCancelled, event, "%v", err).with(slog.GroupAttrs("by", whoFacts(cancel.By)...))
	}
	switch {
	case errors.Is(err, lock.ErrInvalid):
		return usagef("%v", err)
	case errors.Is(err, lock.ErrEnded):
		return failf(runner.ExitLost, "lock_ended", "%v", err)
	case errors.Is(err, lock.ErrDenied):
		return failf(exitDenied, "denied", "%v", err).withHint(cmp.Or(conn.Remedy(err), "redlock-run doctor checks the login and each permission"))
	case errors.Is(err, lock.ErrScript):
		return failf(exitSoftware, "script_failed", "%v", err).withHint("if the lock's records are damaged, redlock-run release --force clears them")
	case errors.Is(err, lock.ErrUnavailable):
		return failf(exitUnavailable, "unavailable", "%v", err)
	}
	return failf(exitFailed, "error", "%v", err)
}
