package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/redlock-run/redlock-run/lock"
)

type listCommand struct {
	*invocation
	connection       connection
	format           string
	asJSON, onlyHeld bool
}

func newList(in *invocation) *cli.Command {
	c := &listCommand{invocation: in}
	return &cli.Command{
		Name:        "list",
		Usage:       "List the locks that are held or have a history.",
		UsageText:   "redlock-run list [PATTERN] [--held] [--format F]",
		Description: "# Only those that match a Redis glob\nredlock-run list 'deploy:*'",
		Args:        true,
		Flags: slices.Concat([]cli.Flag{
			switchFlag(&c.onlyHeld, &cli.BoolFlag{Category: outputOptions, Name: "held", Usage: "Leave out free locks."}),
			choiceFlag(&c.format, &cli.StringFlag{Category: outputOptions, Name: "format", Usage: "Print the list as `table|json|prometheus`."}),
			jsonFlag(&c.asJSON),
		}, c.connection.flags(), in.logging.flags()),
		Action: c.run,
	}
}

func (c *listCommand) run(ctx *cli.Context) error {
	if c.asJSON && ctx.IsSet("format") && c.format != "json" {
		return usagef("--json contradicts --format %s", c.format)
	}
	locker, _, err := c.open(&c.connection)
	if err != nil {
		return err
	}
	statuses, err := locker.List(context.Background(), c.line.operandOr("*"))
	if err != nil {
		return err
	}
	for _, s := range statuses {
		if s.Err != nil {
			c.log.Warn(fmt.Sprintf("cannot read %q: %v", s.Key, s.Err), "event", "unreadable", "key", s.Key, "error", s.Err.Error())
		}
	}
	if c.onlyHeld {
		statuses = slices.DeleteFunc(statuses, func(s lock.Status) bool { return s.Err == nil && len(s.Holders) == 0 })
	}
	switch {
	case c.format == "prometheus":
		return output(metrics(statuses))
	case c.format == "table" && !c.asJSON:
		return output(table(statuses))
	}
	objects := make([]statusJSON, len(statuses))
	for i, status := range statuses {
		objects[i] = newStatusJSON(status)
	}
	return outputJSON(objects)
}

func table(statuses []lock.Status) string {
	rows := [][]string{{"KEY", "STATE", "HOLDER", "FOR", "WAITING", "LAST RUN", "MESSAGE"}}
	for _, s := range statuses {
		var holder, heldFor, lastRun, message string
		if len(s.Holders) > 0 {
			first := s.Holders[0]
			if holder, message = string(lock.KindForeign), first.Message; first.Kind != lock.KindForeign {
				holder, heldFor = first.Account(), humanDuration(first.HeldFor)
			}
			switch {
			case first.Failure != nil:
				holder += " (failed; frozen)"
			case first.IsSilent:
				holder += " (not responding)"
			}
			if len(s.Holders) > 1 {
				holder += fmt.Sprintf(" +%d", len(s.Holders)-1)
			}
		}
		if s.LastRun != nil {
			lastRun = fmt.Sprintf("%s, %s ago", describeEnd(s.LastRun), humanDuration(s.Now.Sub(s.LastRun.Ended)))
		}
		rows = append(rows, []string{s.Key, stateOf(s), holder, heldFor, strconv.Itoa(len(s.Waiters)), lastRun, message})
	}
	return columns(rows)
}
