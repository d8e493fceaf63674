package cli

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/redlock-run/redlock-run/lock"
)

func (in *invocation) list() error {
	pattern := "*"
	if len(in.operands) > 0 {
		pattern = in.operands[0]
	}
	locker, err := in.open(in.settings())
	if err != nil {
		return err
	}
	statuses, err := locker.List(context.Background(), pattern)
	if err != nil {
		return err
	}
	if !in.has("json") {
		return output(table(statuses))
	}
	objects := make([]statusJSON, len(statuses))
	for i, status := range statuses {
		objects[i] = newStatusJSON(status)
	}
	return outputJSON(objects)
}

func table(statuses []lock.Status) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "KEY\tSTATE\tHOLDER\tFOR\tWAITING\tLAST RUN\tMESSAGE")
	for _, s := range statuses {
		holder, heldFor, lastRun, message := "-", "-", "-", "-"
		if len(s.Holders) > 0 {
			first := s.Holders[0]
			if holder = string(lock.KindForeign); first.Kind != lock.KindForeign {
				holder, heldFor = first.User+"@"+first.Host, humanDuration(first.HeldFor)
			}
			if len(s.Holders) > 1 {
				holder += fmt.Sprintf(" +%d", len(s.Holders)-1)
			}
			if first.Message != "" {
				message = first.Message
			}
		}
		if s.LastRun != nil {
			lastRun = fmt.Sprintf("%s, %s ago", describeEnd(s.LastRun), humanDuration(s.Now.Sub(s.LastRun.Ended)))
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%d\t%s\t%s\n",
			printable(s.Key), stateOf(s), printable(holder), heldFor, len(s.Waiters), lastRun, printable(message))
	}
	_ = columns.Flush() // into memory
	return out.String()
}
