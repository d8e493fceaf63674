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

const (
	progressOnTerminal = time.Second
	progressInLog      = time.Minute
	eraseLine          = "\r\x1b[K"
)

// showProgress reports on the wait for the lock until its result is called: as a
// live line on a terminal, and otherwise once a minute or when an outage begins or ends.
func (r *requester) showProgress() (stop func()) {
	request := &r.request
	request.Log = r.log
	r.log.Debug(fmt.Sprintf("asking for %q", request.Key), "event", "asking")
	if request.Wait == 0 || r.logging.isQuiet {
		return func() {}
	}
	reasons, done, stopped := make(chan error, 1), make(chan struct{}), make(chan struct{})
	request.Progress, request.ProgressEvery = reasons, progressInLog
	isLive := isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" && !r.logging.isJSON()
	if isLive {
		request.ProgressEvery = progressOnTerminal
	}

	go func(key string) {
		defer close(stopped)
		var reported time.Time
		for wasOutage := false; ; {
			select {
			case reason := <-reasons:
				isOutage := errors.Is(reason, lock.ErrUnavailable)
				switch {
				case isLive:
					redraw(describeWait(key, reason))
				case isOutage != wasOutage || time.Since(reported) >= progressInLog:
					logEvent(r.log, waitLevel(reason), "waiting", describeWait(key, reason), waitFacts(reason)...)
				default:
					continue
				}
				reported, wasOutage = time.Now(), isOutage
			case <-done:
				if isLive && !reported.IsZero() {
					fmt.Fprint(stderr, eraseLine)
				}
				return
			}
		}
	}(request.Key)

	return func() {
		close(done)
		<-stopped
	}
}

// waitLevel keeps a standby quiet: it waits at every tick, and cron would mail that.
func waitLevel(reason error) slog.Level {
	if busy, ok := errors.AsType[*lock.BusyError](reason); ok && busy.StandsBy {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func describeWait(key string, reason error) string {
	busy, ok := errors.AsType[*lock.BusyError](reason)
	switch {
	case !ok:
		return fmt.Sprintf("waiting for %q: %v", key, reason)
	case busy.Place == 0:
		return "waiting: " + describeBusy(busy)
	}
	return fmt.Sprintf("waiting (place %d): %s", busy.Place, describeBusy(busy))
}

func waitFacts(reason error) []slog.Attr {
	if busy, ok := errors.AsType[*lock.BusyError](reason); ok {
		return busyFacts(busy)
	}
	return []slog.Attr{slog.String("error", reason.Error())}
}

// redraw keeps to one row, since a line that wrapped could not be erased.
func redraw(text string) {
	line := []rune(plainLine(text))
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(stderr, eraseLine+string(line))
}
