package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/signals"
)

const (
	// hurriedRelease is for a wrapper that has been told to end.
	hurriedRelease = 3 * time.Second
	// lastMoment lets a healthy release finish although a signal has come just then.
	lastMoment = time.Second
)

// release tries for as long as the lease lasts, unless we have been told to end.
func (r *run) release(outcome Outcome) {
	exitCode := outcome.Code
	ctx, cancel := r.releaseContext()
	defer cancel()
	result := lock.Result{ExitCode: exitCode, CutShort: outcome.WasCutShort}
	switch r.stopCode {
	case ExitLost:
		result.Outcome = lock.Lost
	case ExitTimedOut:
		result.Outcome = lock.TimedOut
	}
	err := r.unlessInterrupted(func() error { return r.lease.Finish(ctx, result) })
	if r.stopCode != ExitLost {
		r.warnIfUnreleased(err)
	}
	if err == nil {
		r.Log.Debug(fmt.Sprintf("released %q after exit status %d", r.Key, exitCode), "event", "released", "exit_code", exitCode)
	}
}

// abandon gives back a lock under which no job has run.
func (r *run) abandon() {
	ctx, cancel := context.WithTimeout(context.Background(), hurriedRelease)
	defer cancel()
	r.warnIfUnreleased(r.unlessInterrupted(func() error { return r.lease.Abandon(ctx) }))
}

func (r *run) releaseContext() (context.Context, context.CancelFunc) {
	switch end := r.lease.Outlook(0).End; {
	case r.stopCode == ExitLost || end.Passed():
		// The lease is about to end by itself, and its loss has been reported.
		return context.WithTimeout(context.Background(), min(max(clock.Until(end), 250*time.Millisecond), time.Second))
	case r.received != noRequest:
		return context.WithTimeout(context.Background(), hurriedRelease)
	default:
		return context.WithCancel(context.Background())
	}
}

// unlessInterrupted stops waiting for step soon after a signal that ends a wait.
func (r *run) unlessInterrupted(step func() error) error {
	result := make(chan error, 1)
	go func() { result <- step() }()
	for {
		select {
		case err := <-result:
			return err
		case caught := <-r.caught:
			sig := signals.Number(caught)
			if !signals.EndsWait(sig) {
				continue
			}
			select {
			case err := <-result:
				return err
			case <-time.After(lastMoment):
				return errors.New("interrupted by " + signals.Name(sig))
			}
		}
	}
}

func (r *run) warnIfUnreleased(err error) {
	if err == nil {
		return
	}
	fate := "stays held until its lease ends"
	if r.HoldOnFailure {
		fate = "will be frozen until someone runs release"
	}
	r.Log.Warn(fmt.Sprintf("could not release %q, so it %s: %v", r.Key, fate, err), "event", "release_failed", "error", err.Error())
}
