package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/lock"
)

func (in *invocation) status() error {
	key, maxAge := in.required("key"), in.duration("max-age", time.Millisecond, lock.MaxSpan)
	locker, err := in.open(in.settings())
	if err != nil {
		return err
	}
	status, err := locker.Status(context.Background(), key)
	if err != nil {
		return err
	}
	if in.has("json") {
		err = outputJSON(newStatusJSON(status))
	} else {
		err = output(in.describeStatus(status))
	}

	switch age := status.Now.Sub(status.LastSuccess); {
	case err != nil || maxAge == 0:
		return err
	case status.LastSuccess.IsZero():
		return failf(exitFailed, "%q has no successful run on record", key)
	case age > maxAge:
		return failf(exitFailed, "%q last succeeded %s ago, longer than %s", key, humanDuration(age), humanDuration(maxAge))
	}
	return nil
}

func (in *invocation) describeStatus(s lock.Status) string {
	var out strings.Builder
	row := func(label, text string) { fmt.Fprintf(&out, "%-13s %s\n", label, printable(text)) }

	row("lock", fmt.Sprintf("%s (%s)", s.Key, stateOf(s)))
	for _, h := range s.Holders {
		row("holder", describeHolder(h))
		if h.Kind == lock.KindForeign {
			row("", describeExpiry(h))
			continue
		}
		details := fmt.Sprintf("since %s, %s, fence %d", h.Since.Format(time.RFC3339), describeExpiry(h), h.Fence)
		if h.Slot != nil {
			details += fmt.Sprintf(", slot %d", *h.Slot)
		}
		row("", details)
		row("  to release", in.releaseLine(s.Key, h.Token))
	}
	for i, w := range s.Waiters {
		row(fmt.Sprintf("waiter %d", i+1), withMessage(describeWho(w.Who)+" for "+humanDuration(s.Now.Sub(w.Since)), w.Message))
	}
	if run := s.LastRun; run != nil {
		row("last run", fmt.Sprintf("%s on %s after %s, at %s",
			describeEnd(run), run.Host, humanDuration(run.Ended.Sub(run.Started)), describeTime(run.Ended, s.Now)))
	}
	if !s.LastSuccess.IsZero() {
		row("last success", describeTime(s.LastSuccess, s.Now))
	}
	if !s.NextDue.IsZero() {
		row("next due", describeTime(s.NextDue, s.Now))
	}
	return out.String()
}

func stateOf(s lock.Status) string {
	if len(s.Holders) > 0 {
		return "held"
	}
	return "free"
}

func describeEnd(run *lock.Run) string {
	if run.ExitCode == nil {
		return "vanished"
	}
	return fmt.Sprintf("exit %d", *run.ExitCode)
}

// releaseLine repeats the connection options, so that it reaches the same server.
func (in *invocation) releaseLine(key, token string) string {
	words := []string{"redlock-run", "release", "--key", shellQuote(key), "--token", shellQuote(token)}
	for _, o := range Options {
		if o.Group == connection {
			for _, value := range in.flags[o.Name] {
				words = append(words, "--"+o.Name, shellQuote(conn.WithoutPassword(value)))
			}
		}
	}
	return strings.Join(words, " ")
}
