// Package doctor checks whether a Redis set-up suits a lock.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/lock"
)

// Level is how much a finding matters.
type Level string

// The levels of a finding.
const (
	OK   Level = "ok"
	Warn Level = "warn" // locks work, but a fault would cost more than it needs to
	Fail Level = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Server string `json:"server,omitempty"`
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

const checkLimit = 3 * time.Second

// Examine checks each server, and then takes and releases a real lock. It uses
// a key that begins with the request's, so that the real lock is left alone.
func Examine(ctx context.Context, config lock.Config, request lock.Request) ([]Finding, error) {
	locker, err := lock.Open(config)
	if err != nil {
		return nil, err
	}
	defer locker.Close()
	if err := request.Validate(); err != nil {
		return nil, err
	}
	key := request.Key
	request.Key = key[:min(len(key), lock.MaxKey-16)] + ".doctor-" + uuid.NewString()[:8]

	patients := admit(ctx, config, request, (*patient).examine)
	var findings []Finding
	for _, p := range patients {
		defer p.discharge(ctx)
		findings = append(findings, p.findings...)
	}
	if len(patients) > 1 {
		findings = append(findings, checkQuorum(patients))
	}
	return append(findings, roundTrip(ctx, locker, request)), nil
}

// Risks says how the servers could lose a lock that nobody renews.
func Risks(ctx context.Context, config lock.Config, isEndless bool) []string {
	var risks []string
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, p := range admit(ctx, config, lock.Request{}, (*patient).reach) {
		p.server.Close()
		if p.evicts(isEndless) {
			risks = append(risks, "it evicts keys when full ("+p.fact("maxmemory_policy")+")")
		}
		if p.fact("aof_enabled") == "0" {
			risks = append(risks, "a restart would forget it (appendonly is off)")
		}
	}
	slices.Sort(risks)
	return slices.Compact(risks)
}

// admit visits all servers at once. The configuration is known to be valid.
func admit(ctx context.Context, config lock.Config, request lock.Request, visit func(*patient, context.Context)) []*patient {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	servers, _ := conn.Open(config)
	patients := make([]*patient, len(servers))
	var visits sync.WaitGroup
	for i, server := range servers {
		patients[i] = &patient{server: server, route: server.Route(request.Key), request: request}
		visits.Go(func() { visit(patients[i], ctx) })
	}
	visits.Wait()
	return patients
}

func checkQuorum(patients []*patient) Finding {
	count, reachable := len(patients), 0
	for _, p := range patients {
		if p.node != nil {
			reachable++
		}
	}
	f := Finding{Check: "quorum", Level: OK, Detail: fmt.Sprintf("%d of %d servers answer; %d are needed", reachable, count, count/2+1)}
	if reachable <= count/2 {
		f.Level, f.Remedy = Fail, "bring more servers back"
	} else if count%2 == 0 {
		f.Level, f.Remedy = Warn, "use an odd number of servers; one fewer survives as many failures"
	}
	return f
}

func roundTrip(ctx context.Context, locker *lock.Locker, request lock.Request) Finding {
	started := time.Now()
	lease, err := locker.Acquire(ctx, request)
	if err == nil {
		err = lease.Release(ctx, 0)
	}
	if err != nil {
		return Finding{Check: "lock", Level: Fail, Detail: err.Error(), Remedy: remedyFor(err)}
	}
	return Finding{Check: "lock", Level: OK, Detail: fmt.Sprintf("took and released one in %v", rounded(time.Since(started)))}
}

func remedyFor(err error) string {
	switch {
	case errors.Is(err, lock.ErrDenied):
		return "check the user name, the password, the user's ACL rules and the --tls options"
	case errors.Is(err, lock.ErrInvalid):
		return "name each server once"
	}
	return "check the URL (rediss:// for TLS), and that the server is up, a primary, and not full"
}

func rounded(d time.Duration) time.Duration { return d.Round(10 * time.Microsecond) }
