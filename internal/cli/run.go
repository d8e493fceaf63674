package cli

import (
	"context"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/internal/proc"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/lock/filelock"
	"github.com/redlock-run/redlock-run/runner"
)

type acquireFunc func(context.Context, lock.Request) (runner.Lease, lock.Grant, error)

// run is the main job.
func (in *invocation) run() (runner.Outcome, error) {
	request := in.runRequest()
	args := in.jobArgs()
	busyCode := in.busyCode()
	config := runner.Config{
		Key:            request.Key,
		KillAfter:      in.duration("kill-after", 0, lock.MaxSpan),
		MaxRuntime:     in.duration("max-runtime", time.Millisecond, lock.MaxSpan),
		WaitAll:        in.has("wait-all"),
		ContinueOnLoss: in.choice("on-loss") == "continue",
		Log:            in.log,
	}
	if in.err != nil {
		return runner.Outcome{}, in.err
	}
	request.Who = in.who(programName(args))
	if err := request.Validate(); err != nil {
		return runner.Outcome{}, err
	}

	acquire, err := in.backend(&request)
	if err != nil {
		return runner.Outcome{}, err
	}
	if config.Command, err = proc.Find(args); err != nil {
		return runner.Outcome{}, err
	}
	config.Acquire = func(ctx context.Context) (runner.Lease, lock.Grant, error) {
		defer in.showProgress(&request)()
		defer keepHeapSmall()
		return acquire(ctx, request)
	}
	outcome, err := runner.Run(config)
	return outcome, in.explainRefusal(err, request, busyCode)
}

// keepHeapSmall stops a holder that lasts from gathering 4 MB of garbage between
// collections. It waits, so that no collection delays the job's start.
func keepHeapSmall() {
	time.AfterFunc(time.Second, func() { debug.SetGCPercent(10) })
}

// request reads the options that the main job and acquire share.
func (in *invocation) request() lock.Request {
	r := lock.Request{Key: in.required("key"), Wait: in.duration("wait", 0, lock.MaxSpan)}
	if in.has("slots") {
		r.Slots = in.integer("slots", 1, lock.MaxSlots)
	}
	return r
}

func (in *invocation) runRequest() lock.Request {
	r := in.request()
	r.TTL = in.duration("ttl", lock.MinTTL, lock.MaxTTL)
	r.Period = in.duration("once-per", lock.MinTTL, lock.MaxSpan)
	r.Shared, r.RetryFailed = in.has("shared"), in.has("retry-failed")
	r.Under, r.Within = in.text("token"), runner.Enclosing()
	if r.Period == 0 {
		in.refuse("needs --once-per", "retry-failed")
	}
	if r.Shared {
		in.refuse("cannot be combined with --shared", "slots")
	}
	if r.Under != "" {
		in.refuse("cannot be combined with --token", "once-per")
	}
	return r
}

func (in *invocation) busyCode() int { return in.integer("conflict-exit-code", 0, 255) }

func (in *invocation) jobArgs() []string {
	if !in.has("command") {
		if len(in.job) == 0 {
			in.reject("no command was given; it goes after --, as in: redlock-run --key NAME -- COMMAND")
		}
		return in.job
	}
	if len(in.job) > 0 {
		in.reject("give a command after -- or with -c, not both")
	}
	args, err := proc.Split(in.text("command"))
	if err != nil {
		in.reject("the -c line is not usable: %v", err)
	}
	return args
}

// programName is all that others see of the command: arguments can hold secrets.
func programName(args []string) string {
	name := filepath.Base(args[0])
	return strings.ToValidUTF8(name[:min(len(name), 255)], "?")
}

func (in *invocation) who(command string) lock.Who {
	who := lock.Who{PID: os.Getpid(), User: strconv.Itoa(os.Getuid()), Command: command, Message: in.text("message")}
	who.Host, _ = os.Hostname()
	if account, err := user.Current(); err == nil {
		who.User = account.Username
	}
	return who
}

func (in *invocation) backend(request *lock.Request) (acquireFunc, error) {
	if in.has("local") {
		return in.localBackend()
	}
	s := in.settings()
	request.Replicas = s.replicas
	locker, err := in.open(s)
	return func(ctx context.Context, request lock.Request) (runner.Lease, lock.Grant, error) {
		lease, err := locker.Acquire(ctx, request)
		if err != nil {
			return nil, lock.Grant{}, err
		}
		return lease, lease.Grant, nil
	}, err
}

func (in *invocation) localBackend() (acquireFunc, error) {
	const reason = "needs Redis, so it cannot be combined with --local"
	in.refuse(reason, "ttl", "once-per", "slots", "shared", "token")
	for _, o := range Options {
		if o.Group == connection && o.Name != "local" {
			in.refuse(reason, o.Name)
		}
	}
	return func(ctx context.Context, request lock.Request) (runner.Lease, lock.Grant, error) {
		lease, err := filelock.Acquire(ctx, in.text("local"), request)
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			err = failf(exitUsage, "cannot lock a file in %s: %v", in.text("local"), pathErr.Err)
		}
		if err != nil {
			return nil, lock.Grant{}, err
		}
		return lease, lease.Grant, nil
	}, in.err
}
