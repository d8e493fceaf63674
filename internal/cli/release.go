package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/redlock-run/redlock-run/lock"
)

type releaseCommand struct {
	*invocation
	connection connection
	revocation lock.Revocation
	message    string
	isForced   bool
}

func newRelease(in *invocation) *cli.Command {
	c := &releaseCommand{invocation: in}
	return &cli.Command{
		Name:        "release",
		Usage:       "Free a lock. A running job is stopped first.",
		UsageText:   "redlock-run release --key NAME (--token T | --force) [--dead] [-m TEXT]",
		Description: "# Stop a stuck deploy\nredlock-run release --key deploy --force -m 'hung on web-2'",
		Flags: slices.Concat([]cli.Flag{
			in.keyFlag(&c.revocation.Key),
			&cli.StringFlag{Category: lockOptions, Name: "token", Destination: &c.revocation.Token, Usage: "Release the holder that has token `T`."},
			switchFlag(&c.isForced, &cli.BoolFlag{
				Category: lockOptions, Name: "force", Usage: "Release whoever holds it, stopping a running job first.",
			}),
			switchFlag(&c.revocation.IsDead, &cli.BoolFlag{
				Category: lockOptions, Name: "dead",
				Usage: "Free the lock at once, because you know that the job is dead. This is refused if the holder is still connected to Redis.",
			}),
			messageFlag(&c.message, "Show `TEXT` as the reason, in the job's log and in the history"),
		}, c.connection.flags(), c.logging.flags()),
		Action: c.run,
	}
}

func (c *releaseCommand) run(*cli.Context) error {
	key, token := c.revocation.Key, c.revocation.Token
	if key != "" && (token != "") == c.isForced {
		return usagef("release needs either --token T or --force")
	}
	locker, err := c.openFor(key, &c.connection)
	if err != nil {
		return err
	}
	ctx := context.Background()
	var damage []error
	if c.isForced {
		if damage, err = locker.Reset(ctx, key); err != nil {
			return err
		}
	}
	status, err := locker.Status(ctx, key)
	if err != nil {
		return err
	}
	if damage != nil {
		return c.finishReset(ctx, locker, status, damage)
	}
	if status.IsUnused {
		return notReleased("%q is not held; it was "+neverSeen, key)
	}
	if c.isForced {
		if token, err = soleToken(status); err != nil {
			return err
		}
	}
	revoked, err := c.revoke(ctx, locker, status, token)
	if err == nil && len(revoked) == 0 {
		return notReleased("%q is not held with that token", key)
	}
	return err
}

// finishReset stops whoever turns out to hold a lock that could not be read.
func (c *releaseCommand) finishReset(ctx context.Context, locker *lock.Locker, status lock.Status, damage []error) error {
	for _, err := range damage {
		c.log.Info(fmt.Sprintf("cleared the records of %q, since %v", status.Key, err), "event", "reset", "error", err.Error())
	}
	for _, holder := range status.Holders {
		if holder.Kind == lock.KindForeign {
			return notReleased(foreignKey, status.Key)
		}
		if _, err := c.revoke(ctx, locker, status, holder.Token); err != nil {
			return err
		}
	}
	return nil
}

func (c *releaseCommand) revoke(ctx context.Context, locker *lock.Locker, status lock.Status, token string) ([]lock.Holder, error) {
	r := c.revocation
	r.Token, r.By = token, whoAmI("release", c.message)
	running := slices.IndexFunc(status.Holders, func(h lock.Holder) bool { return h.Token == token && h.Kind == lock.KindRun })
	if running >= 0 && !r.IsDead {
		c.announce(status.Holders[running])
	}

	revoked, err := locker.Revoke(ctx, r)
	if errors.Is(err, lock.ErrConnected) {
		return nil, notReleased("the holder of %q is still connected, so its job may be running", r.Key).
			withHint("without --dead, release stops the job, or waits for its lease to end")
	}
	for _, holder := range revoked {
		if holder.Kind == lock.KindRun || c.isForced {
			c.log.Info(fmt.Sprintf("released %q from %s", r.Key, describeHolder(holder)), "event", "revoked", holderFact(holder))
		}
	}
	if err == nil && running >= 0 {
		c.warnOfFreeze(ctx, locker, token)
	}
	return revoked, err
}

// announce says what the wait is for, and how long it can take.
func (c *releaseCommand) announce(job lock.Holder) {
	key, left := c.revocation.Key, humanDuration(job.ExpiresIn)
	if !job.IsSilent {
		c.log.Info(fmt.Sprintf("telling the job under %q to stop, and waiting until it has; its lease has %s left", key, left), "event", "revoking")
		return
	}
	c.log.Info(fmt.Sprintf("the holder of %q is not responding; waiting %s for its lease to end", key, left), "event", "revoking")
	logHint(c.log, slog.LevelInfo, "if you know that its job is dead, add --dead to free the lock at once")
}

func (c *releaseCommand) warnOfFreeze(ctx context.Context, locker *lock.Locker, token string) {
	status, _ := locker.Status(ctx, c.revocation.Key) // the release itself is done
	if slices.ContainsFunc(status.Holders, func(h lock.Holder) bool { return h.Token == token && h.Failure != nil }) {
		c.log.Warn(fmt.Sprintf("that job had --hold-on-failure, so %q is frozen now; release it again to end that", status.Key), "event", "frozen")
	}
}

// soleToken returns the token that --force means.
func soleToken(status lock.Status) (string, error) {
	holders := status.Holders
	switch {
	case len(holders) == 0:
		return "", notReleased("%q is not held", status.Key)
	case slices.ContainsFunc(holders, func(h lock.Holder) bool { return h.Kind == lock.KindForeign }):
		return "", notReleased(foreignKey, status.Key)
	case slices.ContainsFunc(holders, func(h lock.Holder) bool { return h.Token != holders[0].Token }):
		return "", notReleased("%q has several holders", status.Key).
			withHint("redlock-run status shows the line that releases each")
	}
	return holders[0].Token, nil
}

const foreignKey = "nothing shows that redlock-run wrote %q, so it may be application data"

func notReleased(format, key string) *failure {
	return failf(exitFailed, "not_released", "nothing was released: "+format, key)
}
