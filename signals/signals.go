// Package signals decides which signals the wrapper catches, and where each goes.
package signals

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// Target is where a caught signal goes while the job runs.
type Target int

// The targets of a signal.
const (
	Nobody  Target = iota
	Group          // the job's process group, as if from a terminal
	Command        // the command alone: to its children, the signal may be fatal
	Pause          // job control: the job stops, and then the wrapper
)

// TargetOf returns where sig goes.
func TargetOf(sig syscall.Signal) Target {
	switch sig {
	case syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGWINCH:
		return Group
	case syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM:
		return Command
	case syscall.SIGTSTP, syscall.SIGTTIN:
		return Pause
	default:
		return Nobody
	}
}

// EndsJob reports whether sig asks a job to end. HUP may only ask it to reload.
func EndsJob(sig syscall.Signal) bool {
	return sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGQUIT
}

func endsWait(sig syscall.Signal) bool { return EndsJob(sig) || sig == syscall.SIGHUP }

// IsRaisable reports whether a Go program can die of sig without a stack dump.
func IsRaisable(sig syscall.Signal) bool {
	return sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGHUP
}

// SurviveClosedStreams makes a write to a closed stdout or stderr fail, and not
// kill us. Ignoring SIGPIPE would do that too, but the job would inherit it.
func SurviveClosedStreams() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// Catcher delivers the caught signals, each a syscall.Signal.
type Catcher chan os.Signal

// Catch starts catching what can be caught without the job noticing.
func Catch() Catcher {
	c := make(Catcher, 16)
	signal.Notify(c, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGWINCH, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(c, sig)
		}
	}
	return c
}

// CatchRest is for after the job's start: catching a signal any earlier would
// keep the job from inheriting that it is ignored.
func (c Catcher) CatchRest() {
	signal.Notify(c, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGTTIN)
}

// During runs wait, and cancels its context on a signal that ends waiting.
// It returns that signal, or 0. Other signals have nobody to go to yet.
func (c Catcher) During(wait func(context.Context)) syscall.Signal {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait(ctx)
	}()

	for {
		select {
		case caught := <-c:
			if sig := Number(caught); endsWait(sig) {
				cancel()
				<-done
				return sig
			}
		case <-done:
			if len(c) == 0 {
				return 0
			}
		}
	}
}

// Number returns a caught signal's number.
func Number(caught os.Signal) syscall.Signal {
	sig, _ := caught.(syscall.Signal)
	return sig
}
