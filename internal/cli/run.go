package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/redlock-run/redlock-run/internal/proc"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/lock/filelock"
	"github.com/redlock-run/redlock-run/runner"
	"github.com/redlock-run/redlock-run/signals"
)

// runCommand is the main job.
type runCommand struct {
	requester
	job       runner.Config
	otherKeys []string
	shellLine string
	onLoss    string
	localDir  string
	afterRun  func()
}

func newRun(in *invocation) *cli.Command {
	c := &runCommand{requester: newRequester(in), job: runner.Config{KillAfter: lock.DefaultGrace}}
	keys := in.keysFlag(keyUsage+" Repeat it to run the job under several locks.", func(keys []string) error {
		c.request.Key, c.otherKeys = keys[0], keys[1:]
		return nil
	})
	return &cli.Command{
		Usage: "Run a command under a lock in Redis, and never let it outlive the lock.",
		UsageText: `redlock-run --key NAME [options] -- COMMAND [ARG...]
redlock-run --key NAME [options] -c 'COMMAND LINE'`,
		Description: `# Run a backup, unless it is already running somewhere
redlock-run --key backup -- ./backup.sh
# Queue behind other deploys
redlock-run --key deploy --wait 10m -m 'release 1.4' -- ./deploy.sh
# Run a cron job on only one of the hosts that have this line
redlock-run --key report --once-per '0 * * * *' -- ./report.sh
# Try it with no server
redlock-run --local /tmp --key demo -- echo hello`,
		Flags:  slices.Concat([]cli.Flag{keys}, c.flags(), c.lockFlags(), c.jobFlags(), c.connection.flags(), in.logging.flags()),
		Action: c.run,
	}
}

func (c *runCommand) lockFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag(&c.request.Shared, &cli.BoolFlag{
			Category: lockOptions, Name: "shared", Aliases: []string{"s"},
			Usage: "Take a read lock: run alongside other --shared jobs, but never alongside an ordinary one.",
		}),
		switchFlag(&c.request.Supersede, &cli.BoolFlag{
			Category: lockOptions, Name: "supersede",
			Usage: "With --wait, take the place of earlier waiters that also used --supersede. They exit 79.",
		}),
		switchFlag(&c.request.HoldOnFailure, &cli.BoolFlag{
			Category: lockOptions, Name: "hold-on-failure",
			Usage: "If the job fails, is stopped or its host dies, keep the lock until someone runs release.",
		}),
		ttlFlag(&c.request.TTL, "Let the lock expire `D` after its last renewal. A crashed holder blocks others for this long, "+
			"and a job survives a Redis outage of a third of it. It does not limit how long the job runs. From 100ms to 24h."),
		scheduleFlag(&c.request, "Run on only one host each time that `SCHEDULE` comes due. Each such time is called a tick. "+
			"Give a cron expression, such as '0 2 * * *' or 'CRON_TZ=UTC @daily', or a duration."),
		switchFlag(&c.request.RetryFailed, &cli.BoolFlag{
			Category: lockOptions, Name: "retry-failed",
			Usage: "With --once-per, let the next call try again if the job fails. With --wait too, other hosts stand by to take over.",
		}),
		switchFlag(&c.request.RunNow, &cli.BoolFlag{
			Category: lockOptions, Name: "run-now",
			Usage: "With --once-per, run even if this tick has already run. The next tick still runs as usual.",
		}),
		&cli.StringFlag{
			Category: lockOptions, Name: "token", Destination: &c.request.Under,
			Usage: "Run under the lock that is already held with token `T`, such as one from acquire. Jobs under one token do not exclude each other.",
		},
		&cli.StringFlag{
			Category: lockOptions, Name: "local", Destination: &c.localDir,
			Usage: "Lock a file in `DIR` and use no Redis. This guards one host only.",
		},
	}
}

func (c *runCommand) jobFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Category: jobOptions, Name: "command", Aliases: []string{"c"}, Destination: &c.shellLine,
			Usage: "Run `LINE` as sh -c would.",
		},
		durationFlag(&c.job.MaxRuntime, time.Millisecond, lock.MaxSpan, &cli.StringFlag{
			Category: jobOptions, Name: "max-runtime", Usage: "Stop a job that runs longer than `D`.",
		}),
		&cli.StringFlag{
			Category: jobOptions, Name: "stop-signal", DefaultText: "TERM",
			Usage: "Send `SIG`, a name or a number, when the job must stop. A signal that you send to redlock-run is still passed on unchanged.",
			Action: func(_ *cli.Context, text string) (err error) {
				if c.job.StopSignal, err = signals.ParseStop(text); err != nil {
					return usagef("--stop-signal %q is not usable: %v", text, err)
				}
				return nil
			},
		},
		durationFlag(&c.job.KillAfter, 0, lock.MaxSpan, &cli.StringFlag{
			Category: jobOptions, Name: "kill-after", DefaultText: humanDuration(c.job.KillAfter),
			Usage: "Send KILL `D` after the stop signal, or sooner if the lock is about to expire.",
		}),
		switchFlag(&c.job.WaitAll, &cli.BoolFlag{
			Category: jobOptions, Name: "wait-all", Usage: "Keep the lock until every process that the job started has exited.",
		}),
		choiceFlag(&c.onLoss, &cli.StringFlag{
			Category: jobOptions, Name: "on-loss",
			Usage: "What to do with the job if the lock is lost: `kill|continue`. With continue, two jobs may run at once.",
		}),
	}
}

func (c *runCommand) run(*cli.Context) error {
	if err := c.check(); err != nil {
		return err
	}
	args, err := c.jobArgs()
	if err != nil {
		return err
	}
	if hasRedisLogin(args[0]) {
		return misplacedURL("the command")
	}
	c.request.Who, c.request.Within = whoAmI(programName(args), c.message), runner.Enclosing()
	c.request.Args, c.request.BeginsLater = args, true
	if err := c.request.Validate(); err != nil {
		return err
	}

	acquire, err := c.backend()
	if err != nil {
		return err
	}
	// The holder that we wait for may install the command. With no wait, a typo need not cost a lock.
	if _, err := proc.Find(args); err != nil && c.request.Wait == 0 {
		return err
	}
	c.job.Command, c.job.HoldOnFailure = args, c.request.HoldOnFailure
	c.job.Key, c.job.Log, c.job.ContinueOnLoss = c.request.Key, c.log, c.onLoss == "continue"
	c.job.Acquire = func(ctx context.Context) (runner.Lease, lock.Grant, error) {
		defer stderr.Flush(stallBeforeOutput)
		defer c.showProgress()()
		defer keepHeapSmall()
		return acquire(ctx)
	}
	if c.outcome, err = runner.Run(c.job); c.request.HoldOnFailure && c.afterRun != nil && (c.outcome.Code != 0 || c.outcome.WasCutShort) {
		c.afterRun()
	}
	return c.explainRefusal(err)
}

// reportFreezes tells the log of the job that failed what it has left, as far as Redis will say.
func (c *runCommand) reportFreezes(locker *lock.Locker) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	me := c.request.Who
	for _, key := range append([]string{c.request.Key}, c.otherKeys...) {
		status, _ := locker.Status(ctx, key)
		i := slices.IndexFunc(status.Holders, func(h lock.Holder) bool {
			return h.Failure != nil && h.Failure.PID == me.PID && h.Failure.Host == me.Host
		})
		if i < 0 {
			c.log.Warn(fmt.Sprintf("the job failed or was stopped, but Redis shows no freeze of %q yet", key), "event", "not_frozen")
			continue
		}
		token := status.Holders[i].Token
		c.log.Warn(fmt.Sprintf("%q is frozen, since the job failed or was stopped; to end that: %s",
			key, c.connection.line("release", key, "--token", token)), "event", "frozen", "token", token)
	}
}

// check refuses options that do not go together.
func (c *runCommand) check() error {
	switch r := c.request; {
	case r.Key == "":
		return errNoKey
	case r.RetryFailed && !r.HasSchedule():
		return usagef("--retry-failed needs --once-per")
	case r.RunNow && !r.HasSchedule():
		return usagef("--run-now needs --once-per")
	case r.Supersede && r.Wait == 0:
		return usagef("--supersede needs --wait")
	case r.Shared && r.Slots != 0:
		return usagef("--slots cannot be combined with --shared")
	case r.Under != "" && r.HasSchedule():
		return usagef("--once-per cannot be combined with --token")
	case c.localDir != "" && c.redisOption() != "":
		return usagef("%s needs Redis, so it cannot be combined with --local", c.redisOption())
	}
	return nil
}

// redisOption returns an option that was given and that a file lock lacks, if there is one.
func (c *runCommand) redisOption() string {
	switch r := c.request; {
	case r.TTL != 0:
		return "--ttl"
	case r.HasSchedule():
		return "--once-per"
	case r.Slots != 0:
		return "--slots"
	case r.Shared:
		return "--shared"
	case r.Compat != "":
		return "--compat"
	case r.Under != "":
		return "--token"
	case r.Urgent:
		return "--urgent"
	case r.Supersede:
		return "--supersede"
	case r.HoldOnFailure:
		return "--hold-on-failure"
	case len(c.otherKeys) > 0:
		return "a second --key"
	}
	if given := c.connection.args(); len(given) > 0 {
		return given[0]
	}
	return ""
}

func (c *runCommand) jobArgs() ([]string, error) {
	switch job := c.line.job; {
	case c.shellLine == "" && len(job) == 0:
		return nil, usagef("no command was given; it goes after --, as in: redlock-run --key NAME -- COMMAND")
	case c.shellLine == "":
		return job, nil
	case len(job) > 0:
		return nil, usagef("give a command after -- or with -c, not both")
	}
	args, err := proc.Split(c.shellLine)
	if err != nil {
		return nil, usagef("the -c line is not usable: %v", err)
	}
	return args, nil
}

// programName is all that others see of the command: arguments can hold secrets.
func programName(args []string) string {
	name := filepath.Base(args[0])
	return strings.ToValidUTF8(name[:min(len(name), 255)], "?")
}

// keepHeapSmall stops a holder that lasts from gathering 4 MB of garbage between
// collections. It waits, so that no collection delays the job's start.
func keepHeapSmall() {
	time.AfterFunc(time.Second, func() { debug.SetGCPercent(10) })
}

type acquireFunc func(context.Context) (runner.Lease, lock.Grant, error)

func (c *runCommand) backend() (acquireFunc, error) {
	if c.localDir != "" {
		return c.lockFile, nil
	}
	locker, s, err := c.open(&c.connection)
	c.request.Replicas, c.request.TTL = s.replicas, cmp.Or(c.request.TTL, s.ttl)
	return func(ctx context.Context) (runner.Lease, lock.Grant, error) {
		group, err := locker.AcquireAll(ctx, c.request, c.otherKeys...)
		if err != nil {
			return nil, lock.Grant{}, err
		}
		c.afterRun = func() { c.reportFreezes(locker) }
		return group, group.Grant, nil
	}, err
}

func (c *runCommand) lockFile(ctx context.Context) (runner.Lease, lock.Grant, error) {
	lease, err := filelock.Acquire(ctx, c.localDir, c.request)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = usagef("cannot lock a file in %s: %v", c.localDir, pathErr.Err)
	}
	if err != nil {
		return nil, lock.Grant{}, err
	}
	return lease, lease.Grant, nil
}
