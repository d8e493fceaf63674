package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/redlock-run/redlock-run/lock"
)

type statusCommand struct {
	*invocation
	connection connection
	key        string
	maxAge     time.Duration
	only       lock.Request // names a schedule
	asJSON     bool
}

func newStatus(in *invocation) *cli.Command {
	c := &statusCommand{invocation: in}
	return &cli.Command{
		Name:        "status",
		Usage:       "Show who holds a lock, who waits, and how the last run ended.",
		UsageText:   "redlock-run status --key NAME [--json] [--max-age D] [--once-per SCHEDULE]",
		Description: "# Alert unless the backup succeeded within 26 hours\nredlock-run status --key backup --max-age 26h",
		Flags: slices.Concat([]cli.Flag{
			in.keyFlag(&c.key),
			scheduleFlag(&c.only, "Show only `SCHEDULE`, and count only its runs for --max-age."),
			jsonFlag(&c.asJSON),
			durationFlag(&c.maxAge, time.Millisecond, lock.MaxSpan, &cli.StringFlag{
				Category: outputOptions, Name: "max-age", Usage: "Exit 1 unless a run succeeded within `D`.",
			}),
		}, c.connection.flags(), in.logging.flags()),
		Action: c.run,
	}
}

func (c *statusCommand) run(ctx *cli.Context) error {
	key, maxAge := c.key, c.maxAge
	locker, err := c.openFor(key, &c.connection)
	if err != nil {
		return err
	}
	status, err := locker.Status(context.Background(), key)
	if err != nil {
		return err
	}
	subject := strconv.Quote(key)
	if c.only.HasSchedule() {
		status = status.Only(c.only)
		subject += " with --once-per " + shellQuote(ctx.String("once-per"))
	}
	if c.asJSON {
		err = outputJSON(newStatusJSON(status))
	} else {
		err = output(c.describe(status))
	}

	switch age := status.Now.Sub(status.LastSuccess); {
	case err != nil || maxAge == 0:
		return err
	case status.LastSuccess.IsZero():
		return failf(exitFailed, "stale", "%s has no successful run on record", subject)
	case age > maxAge:
		return failf(exitFailed, "stale", "%s last succeeded %s ago, longer than %s", subject, humanDuration(age), humanDuration(maxAge)).
			with(slog.Time("last_success", status.LastSuccess))
	}
	if failing, ok := status.Failing(maxAge); ok {
		return failf(exitFailed, "stale", "%s with --once-per %s has not succeeded within %s; its last tick was %s", subject,
			shellQuote(describeSchedule(failing.Cron, failing.Period)), humanDuration(maxAge), describeTick(failing, status.Now))
	}
	return nil
}

func (c *statusCommand) describe(s lock.Status) string {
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
		if h.IsSilent {
			row("", "not responding; its lease ends in "+humanDuration(h.ExpiresIn))
		}
		if by := h.RevokedBy; by != nil {
			row("", "being released by "+by.Describe())
		}
		row("  to release", c.connection.line("release", s.Key, "--token", h.Token))
	}
	for i, w := range s.Waiters {
		waiter := w.Label() + " for " + humanDuration(s.Now.Sub(w.Since))
		if w.IsUrgent {
			waiter += ", urgent"
		}
		row(fmt.Sprintf("waiter %d", i+1), withMessage(waiter, w.Message))
		row("  to cancel", c.connection.line("cancel", s.Key, "--waiter", w.ID))
	}
	if run := s.LastRun; run != nil {
		row("last run", describeLastRun(run, s.Now))
	}
	if !s.LastSuccess.IsZero() {
		row("last success", describeTime(s.LastSuccess, s.Now))
	}
	for _, schedule := range s.Schedules {
		row("schedule", describeSchedule(schedule.Cron, schedule.Period))
		row("  last tick", describeTick(schedule, s.Now))
		if !schedule.LastSuccess.IsZero() {
			row("  succeeded", describeTime(schedule.LastSuccess, s.Now))
		}
		row("  next due", describeTime(schedule.NextDue, s.Now))
	}
	return out.String()
}

func describeSchedule(cron string, period time.Duration) string {
	return cmp.Or(cron, humanDuration(period))
}

func describeTick(s lock.Schedule, now time.Time) string {
	text := fmt.Sprintf("%s: %s", s.Tick.Format(time.RFC3339), s.State)
	if s.Run != nil {
		text += fmt.Sprintf(", by %s %s ago", s.Run.Label(), humanDuration(now.Sub(s.Run.Started)))
	}
	return text
}

func describeLastRun(run *lock.Run, now time.Time) string {
	if run.ExitCode == nil {
		return fmt.Sprintf("%s on %s; it started at %s, and was last heard from at %s",
			describeEnd(run), run.Host, run.Started.Format(time.RFC3339), describeTime(cmp.Or(run.LastSeen, run.Started), now))
	}
	return fmt.Sprintf("%s on %s after %s, at %s", describeEnd(run), run.Host, describeLength(run), describeTime(run.Ended, now))
}

const neverSeen = "never seen, or not for 30 days"

func stateOf(s lock.Status) string {
	switch {
	case s.Err != nil:
		return "unreadable"
	case len(s.Holders) > 0:
		return "held"
	case s.IsUnused:
		return "free; " + neverSeen
	}
	return "free"
}

func describeEnd(run *lock.Run) string {
	if run.ExitCode == nil {
		return string(run.Outcome)
	}
	return fmt.Sprintf("exit %d", *run.ExitCode)
}
