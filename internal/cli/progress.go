package cli

import (
	"errors"
	"fmt"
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

// showProgress reports on the wait for request until its result is called: as a
// live line on a terminal, and otherwise once a minute or when an outage begins or ends.
func (in *invocation) showProgress(request *lock.Request) (stop func()) {
	in.log.Debug("asking for the lock", "key", request.Key)
	if request.Wait == 0 || in.has("quiet") {
		return func() {}
	}
	reasons, done, stopped := make(chan error, 1), make(chan struct{}), make(chan struct{})
	request.Progress, request.ProgressEvery = reasons, progressInLog
	isLive := isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" && in.choice("log-format") == "text"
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
					in.log.Info(describeWait(key, reason))
				default:
					continue
				}
				reported, wasOutage = time.Now(), isOutage
			case <-done:
				if isLive && !reported.IsZero() {
					fmt.Fprint(os.Stderr, eraseLine)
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

func describeWait(key string, reason error) string {
	busy, ok := errors.AsType[*lock.BusyError](reason)
	switch {
	case !ok:
		return fmt.Sprintf("waiting for %q: %v", key, reason)
	case busy.Place == 0:
		return "waiting: " + describeBusy(key, busy)
	}
	return fmt.Sprintf("waiting (place %d): %s", busy.Place, describeBusy(key, busy))
}

// redraw keeps to one row, since a line that wrapped could not be erased.
func redraw(text string) {
	line := []rune(prefix + printable(redact(text)))
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(os.Stderr, eraseLine+string(line))
}
