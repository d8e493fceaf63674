// Package runner runs one command under one lease: acquire, start, watch, stop,
// release. It knows a lease only as moving deadlines, a loss and a release.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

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
	Begin()
	Finish(ctx context.Context, result lock.Result) error
	Abandon(ctx context.Context) error
}

// Config describes a run.
type Config struct {
	Key string
	// Command is looked up as execvp does, once the lock is held.
	Command []string
	// Acquire waits for the lock until its context ends.
	Acquire func(context.Context) (Lease, lock.Grant, error)

	StopSignal     syscall.Signal // asks the job to stop; 0 is TERM
	KillAfter      time.Duration
	MaxRuntime     time.Duration // 0 is no limit
	WaitAll        bool
	ContinueOnLoss bool
	HoldOnFailure  bool // the lock freezes if it is not released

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
	// WasCutShort is set if the job did not end by itself.
	WasCutShort bool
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
	job := proc.Prepare(!config.ContinueOnLoss)
	defer job.Close()
	r := &run{Config: config, job: job, terminal: tty.Open(), caught: signals.Catch()}
	r.StopSignal = cmp.Or(r.StopSignal, syscall.SIGTERM)
	r.wantsTerminal = r.terminal.IsInteractive()
	env := inherit(os.Environ())

	var grant lock.Grant
	var err error
	sig := r.caught.During(func(ctx context.Context) { r.lease, grant, err = r.Acquire(ctx) })
	if sig != 0 {
		if err == nil {
			r.abandon()
		}
		return Killed(sig), nil
	}
	if err != nil {
		return Outcome{}, err
	}

	if err := r.start(env.with(r.Key, grant)); err != nil || r.stopCode != 0 {
		r.disarm()
		r.abandon()
		return Outcome{Code: r.stopCode}, err
	}
	r.lease.Begin()
	r.Log.Debug(fmt.Sprintf("started the job as pid %d, with token %s and fence %d", job.PID, grant.Token, grant.Fence),
		"event", "job_started", "pid", job.PID, "token", grant.Token, "fence", grant.Fence)
	r.watch()

	outcome := r.outcome()
	outcome.WasCutShort = r.wasCutShort()
	r.disarm()
	r.terminal.Reclaim()
	r.release(outcome)
	return outcome, nil
}

// start starts the job, unless it would have to be stopped at once.
func (r *run) start(env []string) error {
	if local, ok := r.lease.(interface{ File() *os.File }); ok {
		r.job.KeepOpen(local.File()) // else our death would free the lock before the job is dead
	}
	r.deadlines = &deadlines{lease: r.lease, job: r.job, grace: r.KillAfter, moved: make(chan struct{}, 1)}
	r.arm()
	if outlook := r.lease.Outlook(r.KillAfter); r.job.IsOverdue() || !r.ContinueOnLoss && outlook.Term.Passed() {
		r.reportLoss(outlook)
		return nil
	}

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
	go r.caught.CatchCommon(r.terminal.Exists()) // a job that is over sooner need not wait for it
	return nil
}

func (r *run) arm() {
	if !r.ContinueOnLoss {
		r.deadlines.set(jobAndWrapper)
	}
}

func (r *run) disarm() {
	r.deadlines.set(nothing)
	r.job.Disarm()
}

func (r *run) outcome() Outcome {
	if r.stopCode != 0 {
		return Outcome{Code: r.stopCode}
	}
	outcome := Outcome{Code: r.status.ExitStatus()}
	if r.status.Signaled() {
		outcome = Killed(r.status.Signal())
	}
	outcome.InterruptPeers = outcome.Code == 128+int(syscall.SIGINT) && r.hadTerminal && r.received != endRequest
	return outcome
}
