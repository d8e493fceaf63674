package cli

import (
	"errors"
	"fmt"

	"github.com/redlock-run/redlock-run/internal/proc"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/runner"
)

// The codes of sysexits.h, where it has one.
const (
	exitFailed      = 1
	exitUsage       = 64
	exitUnavailable = 69
	exitDenied      = 77
)

// ExitCodes documents the exit status.
var ExitCodes = [][2]string{
	{"the job's", "It ran. Death by a signal reads as 128+n."},
	{"0", "Also: skipped by --once-per."},
	{"1", "status --max-age: no success that recently. release: nothing released. doctor: a check failed."},
	{"64", "Usage."},
	{"69", "Redis is unreachable, or cannot grant locks."},
	{"75", "Busy, or the wait ran out. The job did not start."},
	{"76", "The lock was lost and the job was stopped, or the lock of --token has ended."},
	{"77", "A login, permission or certificate was refused."},
	{"124", "--max-runtime passed."},
	{"126, 127", "The command cannot be run, or was not found."},
}

// failure is an error that knows its exit code.
type failure struct {
	code    int
	message string
	hint    string
}

func (f *failure) Error() string { return f.message }

func failf(code int, format string, args ...any) *failure {
	return &failure{code: code, message: fmt.Sprintf(format, args...)}
}

func (f *failure) withHint(hint string) *failure {
	f.hint = hint
	return f
}

func classify(err error) *failure {
	if known, ok := errors.AsType[*failure](err); ok {
		return known
	}
	f := failf(exitFailed, "%v", err)
	if start, ok := errors.AsType[*proc.StartError](err); ok {
		f.code = start.ExitCode()
		return f
	}
	switch {
	case errors.Is(err, lock.ErrInvalid):
		f.code = exitUsage
	case errors.Is(err, lock.ErrEnded):
		f.code = runner.ExitLost
	case errors.Is(err, lock.ErrDenied):
		f.code, f.hint = exitDenied, "redlock-run doctor checks the login and each permission"
	case errors.Is(err, lock.ErrUnavailable):
		f.code = exitUnavailable
	}
	return f
}
