package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redlock-run/redlock-run/internal/doctor"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/runner"
	"github.com/redlock-run/redlock-run/signals"
)

// Until the lock is detached it is an ordinary lease. A crash at that point
// should not block others for much longer than the lock was meant to last.
const shortestAcquireTTL = 2 * time.Second

type grantJSON struct {
	Key       string `json:"key"`
	Token     string `json:"token"`
	Fence     int64  `json:"fence"`
	Slot      int    `json:"slot"`
	ExpiresIn *int64 `json:"expires_in_ms"`
}

func (in *invocation) acquire() (runner.Outcome, error) {
	request := in.request()
	in.required("for")
	lifetime := in.duration("for", lock.MinTTL, lock.MaxSpan)
	format, busyCode, s := in.choice("format"), in.busyCode(), in.settings()
	request.Token, request.Replicas, request.Who = in.text("token"), s.replicas, in.who("acquire")
	request.TTL = min(max(lifetime, shortestAcquireTTL), lock.DefaultTTL)
	locker, err := in.open(s)
	if err != nil {
		return runner.Outcome{}, err
	}

	var lease *lock.Lease
	sig := signals.Catch().During(func(ctx context.Context) {
		defer in.showProgress(&request)()
		lease, err = locker.Acquire(ctx, request)
	})
	ctx := context.Background()
	if sig != 0 {
		if err == nil {
			_ = lease.Abandon(ctx) // if this fails, the lease expires by itself
		}
		return runner.Killed(sig), nil
	}
	if err != nil {
		return runner.Outcome{}, in.explainRefusal(err, request, busyCode)
	}

	if err = lease.Detach(ctx, lifetime); err == nil {
		err = printGrant(format, request.Key, lease.Grant, lifetime)
	}
	if err != nil {
		if request.Token == "" { // nobody knows the token, so nobody could release it
			_, _ = locker.Evict(ctx, request.Key, lease.Token)
		}
		return runner.Outcome{}, err
	}
	if risks := doctor.Risks(ctx, s.Config, lifetime == lock.Forever); len(risks) > 0 {
		in.log.Warn(fmt.Sprintf("Redis could lose %q: %s", request.Key, strings.Join(risks, "; ")))
	}
	return runner.Outcome{}, nil
}

func printGrant(format, key string, grant lock.Grant, lifetime time.Duration) error {
	switch format {
	case "json":
		return outputJSON(grantJSON{key, grant.Token, grant.Fence, slotOf(grant), millisOrNull(lifetime)})
	case "env":
		var lines strings.Builder
		for _, variable := range runner.Variables(key, grant) {
			name, value, _ := strings.Cut(variable, "=")
			fmt.Fprintf(&lines, "%s=%s\n", name, shellQuote(value))
		}
		return output(lines.String())
	}
	return output(grant.Token + "\n")
}
