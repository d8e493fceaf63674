package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/redlock-run/redlock-run/lock"
)

// entryJSON is an interface that scripts rely on; see docs/output.md.
type entryJSON struct {
	Kind lock.Kind `json:"kind"`
	whoJSON
	Started  time.Time    `json:"started"`
	Ended    time.Time    `json:"ended"`
	LastSeen *time.Time   `json:"last_seen"`
	Waited   int64        `json:"waited_ms"`
	Fence    int64        `json:"fence"`
	Tick     *time.Time   `json:"tick"`
	ExitCode *int         `json:"exit_code"`
	Outcome  lock.Outcome `json:"outcome"`
	By       *whoJSON     `json:"by"`
}

type historyCommand struct {
	*invocation
	connection connection
	key        string
	count      int
	asJSON     bool
}

func newHistory(in *invocation) *cli.Command {
	c := &historyCommand{invocation: in, count: lock.MaxHistory}
	return &cli.Command{
		Name:        "history",
		Usage:       "Show a lock's past runs and freezes, newest first.",
		UsageText:   "redlock-run history --key NAME [-n N] [--json]",
		Description: "# Who deployed last, and how did it end?\nredlock-run history --key deploy -n 5",
		Flags: slices.Concat([]cli.Flag{
			in.keyFlag(&c.key),
			numberFlag(&c.count, 1, lock.MaxHistory, &cli.StringFlag{
				Category: outputOptions, Name: "limit", Aliases: []string{"n"}, DefaultText: strconv.Itoa(lock.MaxHistory),
				Usage: "Show only the last `N`.",
			}),
			jsonFlag(&c.asJSON),
		}, c.connection.flags(), in.logging.flags()),
		Action: c.run,
	}
}

func (c *historyCommand) run(*cli.Context) error {
	locker, err := c.openFor(c.key, &c.connection)
	if err != nil {
		return err
	}
	runs, err := locker.History(context.Background(), c.key)
	if errors.Is(err, lock.ErrUnused) {
		c.log.Info(fmt.Sprintf("%q was %s", c.key, neverSeen), "event", "unused")
	} else if err != nil {
		return err
	}
	runs = runs[:min(len(runs), c.count)]
	if !c.asJSON {
		return output(historyTable(runs))
	}
	entries := make([]entryJSON, len(runs))
	for i, r := range runs {
		entries[i] = entryJSON{
			r.Kind, whoJSON(r.Who), r.Started, r.Ended, timeOrNull(r.LastSeen), r.Waited.Milliseconds(),
			r.Fence, timeOrNull(r.Tick), r.ExitCode, r.Outcome, (*whoJSON)(r.By),
		}
	}
	return outputJSON(entries)
}

func historyTable(runs []lock.Run) string {
	rows := [][]string{{"STARTED", "FOR", "WAITED", "OUTCOME", "EXIT", "WHO", "COMMAND", "FENCE", "NOTES"}}
	for _, r := range runs {
		exitCode, notes := "", []string{r.Message}
		if r.ExitCode != nil {
			exitCode = strconv.Itoa(*r.ExitCode)
		}
		if !r.Tick.IsZero() {
			notes = append(notes, "tick "+r.Tick.Format(time.RFC3339))
		}
		if r.By != nil && r.By.Host != "" {
			notes = append(notes, withMessage("released by "+r.By.Account(), r.By.Message))
		}
		rows = append(rows, []string{
			r.Started.Format(time.RFC3339), describeLength(&r), humanDuration(r.Waited), string(r.Outcome), exitCode,
			r.Account(), r.Command, strconv.FormatInt(r.Fence, 10), strings.TrimPrefix(strings.Join(notes, "; "), "; "),
		})
	}
	return columns(rows)
}

// describeLength gives only what is known: a holder that fell silent may have run on for a while.
func describeLength(r *lock.Run) string {
	if r.LastSeen.IsZero() {
		return humanDuration(r.Ended.Sub(r.Started))
	}
	return ">" + humanDuration(r.LastSeen.Sub(r.Started))
}
