// Package runner runs one command under one lease: acquire, start, watch, stop,
// release. It knows a lease only as moving deadlines, a loss and a release.
package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/proc"
	"github.com/redlock-run/redlock-run/internal/tty"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/signals"
)

// Exit codes of a job that the runner stopped.
const (
	ExitLost     = 76
	ExitTimedOut = 124
)

// Lease is a held lock, in Redis or in a file. See [lock.Lease] for its methods.
type Lease interface {
	Outlook(grace time.Duration) lock.Outlook
	Changed() <-chan struct{}
	RenewNow()
	Release(ctx context.Context, exitCode int) error
	Abandon(ctx context.Context) error
}

// Config describes a run.
type Config struct {
	Key     string
	Command proc.Command
	// Acquire waits for the lock until its context ends.
	Acquire func(context.Context) (Lease, lock.Grant, error)

	KillAfter      time.Duration
	MaxRuntime     time.Duration // 0 is no limit
	WaitAll        bool
	ContinueOnLoss bool

	Log *slog.Logger
}

// Outcome is how the wrapper should end.
type Outcome struct {
	Code int
	// Signal, if not 0, is the one to die of.
	Signal syscall.Signal
	// InterruptPeers is set if a Ctrl-C reached only the job, which had the
	// terminal, and not the script that called us.
	InterruptPeers bool
}

// Killed returns the outcome of a death by sig.
func Killed(sig syscall.Signal) Outcome {
	outcome := Outcome{Code: 128 + int(sig)}
	if signals.IsRaisable(sig) {
		outcome.Signal = sig
	}
	return outcome
}

// Run runs the command under the lock. An error means that it never started.
func Run(config Config) (Outcome, error) {
	// Whatever is done before the wait does not delay the hand-over.
	job, err := proc.Prepare(!config.ContinueOnLoss)
	if err != nil {
		return Outcome{}, &proc.StartError{Name: config.Command.Args[0], Cause: err}
	}
	defer job.Disarm()
	r := &run{Config: config, job: job, terminal: tty.Open(), caught: signals.Catch()}
	r.wantsTerminal = r.terminal.IsInteractive()
	env := inherit(os.Environ())

	var grant lock.Grant
	sig := r.caught.During(func(ctx context.Context) { r.lease, grant, err = r.Acquire(ctx) })
	if sig != 0 {
		if err == nil {
			r.warnIfUnreleased(r.lease.Abandon(context.Background()))
		}
		return Killed(sig), nil
	}
	if err != nil {
		return Outcome{}, err
	}

	if err := r.start(env.with(r.Key, grant)); err != nil {
		job.Disarm()
		r.warnIfUnreleased(r.lease.Abandon(context.Background()))
		return Outcome{}, err
	}
	r.Log.Debug("started the job", "pid", job.PID, "token", grant.Token, "fence", grant.Fence)
	r.watch()

	outcome := r.outcome()
	job.Disarm()
	r.terminal.Reclaim()
	r.release(outcome.Code)
	return outcome, nil
}

func (r *run) start(env []string) error {
	// If the lease has ended since it was granted, this kills us before the job can start.
	r.job.SetDeadline(r.lease.Outlook(r.KillAfter).End)

	terminal := proc.NoTerminal
	if r.wantsTerminal && r.terminal.IsOurs() {
		terminal = r.terminal.FD
	}
	if err := r.job.Start(r.Command, env, terminal); err != nil {
		if terminal != proc.NoTerminal {
			r.terminal.ReclaimIfAbandoned() // the child took it before it tried to exec
		}
		return err
	}
	if terminal != proc.NoTerminal {
		r.terminal.NoteLent(r.job.PID)
	}
	if r.terminal.FD >= 0 { // else it can wait for the first survey, and not slow the job's start
		r.caught.CatchRest()
	}
	return nil
}

func (r *run) outcome() Outcome {
	if r.stopCode != 0 {
		return Outcome{Code: r.stopCode}
	}
	outcome := Outcome{Code: r.status.ExitStatus()}
	if r.status.Signaled() {
		outcome = Killed(r.status.Signal())
	}
	outcome.InterruptPeers = outcome.Code == 128+int(syscall.SIGINT) && r.terminal.IsLent() && !r.wasToldToEnd
	return outcome
}

func (r *run) release(exitCode int) {
	ctx := context.Background()
	end := r.lease.Outlook(0).End
	if r.stopCode == ExitLost || end.Passed() {
		// The lease is about to end by itself, and its loss has been reported.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(max(clock.Until(end), 250*time.Millisecond), time.Second))
		defer cancel()
	}
	err := r.lease.Release(ctx, exitCode)
	if r.stopCode != ExitLost {
		r.warnIfUnreleased(err)
	}
	if err == nil {
		r.Log.Debug("released the lock", "exit_code", exitCode)
	}
}

func (r *run) warnIfUnreleased(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		r.Log.Warn(fmt.Sprintf("could not release %q, so it stays held until its lease ends: %v", r.Key, err))
	}
}
