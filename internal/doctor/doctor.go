// Package doctor checks whether a Redis set-up suits a lock.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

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
// a trial key, so that the request's own lock is left alone.
func Examine(ctx context.Context, config lock.Config, request lock.Request) ([]Finding, error) {
	locker, err := lock.Open(config)
	if err != nil {
		return nil, err
	}
	defer locker.Close()
	if err := request.Validate(); err != nil {
		return nil, err
	}
	request.Key, request.TTL = trialKey(request.Key), cmp.Or(request.TTL, locker.DefaultTTL())

	targets := inspect(ctx, config, request, (*target).examine)
	var findings []Finding
	for _, t := range targets {
		defer t.cleanUp(ctx)
		findings = append(findings, t.findings...)
	}
	if len(targets) > 1 {
		findings = append(findings, checkQuorum(targets))
	}
	return append(findings, roundTrip(ctx, locker, request)), nil
}

// trialKey returns a new name that meets the same ACL rules as key, on the same shard of a Cluster.
func trialKey(key string) string {
	prefix, slot := key[:min(len(key), lock.MaxKey-16)]+".doctor-", conn.Slot(key)
	for {
		if name := fmt.Sprintf("%s%08x", prefix, rand.Uint32()); conn.Slot(name) == slot {
			return name
		}
	}
}

// Risks says how the servers could lose a lock that nobody renews.
func Risks(ctx context.Context, config lock.Config) []string {
	var risks []string
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	glance := func(t *target, ctx context.Context) {
		if t.reach(ctx); t.addr != "" {
			t.readInfo(ctx)
		}
	}
	for _, t := range inspect(ctx, config, lock.Request{}, glance) {
		t.route.Close()
		t.server.Close()
		if t.evicts("allkeys") {
			risks = append(risks, "it evicts keys when full ("+t.info["maxmemory_policy"]+")")
		}
		if t.info["aof_enabled"] == "0" {
			risks = append(risks, "a restart would forget it (appendonly is off)")
		}
	}
	slices.Sort(risks)
	return slices.Compact(risks)
}

// inspect visits all servers at once. The configuration is known to be valid.
func inspect(ctx context.Context, config lock.Config, request lock.Request, visit func(*target, context.Context)) []*target {
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	servers, _ := conn.Open(config)
	targets := make([]*target, len(servers))
	var visits sync.WaitGroup
	for i, server := range servers {
		targets[i] = &target{server: server, route: server.Route(request.Key), request: request}
		visits.Go(func() { visit(targets[i], ctx) })
	}
	visits.Wait()
	return targets
}

func checkQuorum(targets []*target) Finding {
	count, reachable := len(targets), 0
	for _, t := range targets {
		if t.addr != "" {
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
	case conn.IsKeyRefused(err):
		return "give --key with a name that this user's ACL allows (~)"
	case errors.Is(err, lock.ErrDenied):
		return cmp.Or(conn.Remedy(err), "check the user name, the password, the user's ACL rules and the --tls options")
	case errors.Is(err, lock.ErrInvalid):
		return "name each server once"
	}
	return "check the URL (rediss:// for TLS), and that the server is up, a primary, and not full"
}

func rounded(d time.Duration) time.Duration { return d.Round(10 * time.Microsecond) }
