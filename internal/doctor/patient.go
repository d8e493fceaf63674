package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/lock"
)

// patient is one server under examination.
type patient struct {
	server  *conn.Server
	route   *conn.Route
	request lock.Request

	node     *redis.Client // the key's primary; nil if it cannot be reached
	info     map[string]map[string]string
	findings []Finding
}

func (p *patient) note(level Level, check, detail, remedy string) {
	p.findings = append(p.findings, Finding{p.server.String(), check, level, detail, remedy})
}

// fact returns a field of INFO, or "" if INFO was refused.
func (p *patient) fact(name string) string {
	for _, section := range p.info {
		if value, ok := section[name]; ok {
			return value
		}
	}
	return ""
}

func (p *patient) examine(ctx context.Context) {
	if p.reach(ctx); p.node == nil {
		return
	}
	p.checkPermissions(ctx)
	if p.info == nil {
		p.note(Warn, "topology", "INFO is refused, so restarts, replicas, eviction and persistence cannot be seen",
			"allow +info; where that is not possible, set --replicas and check the eviction policy by hand")
		return
	}
	p.checkTopology()
	p.checkEviction()
	p.checkPersistence()
	p.checkReplicas()
	p.checkFailover(ctx)
}

func (p *patient) reach(ctx context.Context) {
	_, err := p.route.Primaries(ctx) // finds out about a Cluster behind a plain URL
	var addr string
	if err == nil {
		addr, err = p.route.Primary(ctx)
	}
	started := time.Now()
	if err == nil {
		err = p.server.Node(addr).Ping(ctx).Err()
	}
	if err != nil && !conn.IsForbidden(err) || addr == "" {
		err = conn.Wrap(addr, err)
		p.note(Fail, "connection", err.Error(), remedyFor(err))
		return
	}
	latency := time.Since(started)
	p.node = p.server.Node(addr)
	p.info = p.node.InfoMap(ctx).Val()

	detail := fmt.Sprintf("logged in to %s; a round trip takes %v", addr, rounded(latency))
	if latency > p.request.TTL/30 {
		p.note(Warn, "connection", detail, "use a --ttl of at least 30 round trips")
	} else {
		p.note(OK, "connection", detail, "")
	}
}

// discharge removes the history of the trial lock.
func (p *patient) discharge(ctx context.Context) {
	defer p.server.Close()
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	if p.node != nil {
		p.node.Del(ctx, lock.Keys(p.request.Key)...)
	}
}

func (p *patient) checkTopology() {
	version := cmp.Or(p.fact("valkey_version"), p.fact("redis_version"))
	detail := fmt.Sprintf("%s, %s %s", p.route.Topology(), cmp.Or(p.fact("server_name"), "redis"), version)
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
	switch {
	case p.fact("role") == "slave":
		p.note(Fail, "topology", detail+"; this is a replica", "name its primary, or its Sentinels")
	case p.fact("redis_mode") == "sentinel" || p.fact("server_mode") == "sentinel":
		p.note(Fail, "topology", "this is a Sentinel", "use redis+sentinel://HOST:PORT/MASTER")
	case major < 6 || major == 6 && minor < 2:
		p.note(Fail, "topology", detail, "upgrade to Redis 6.2 or later")
	default:
		p.note(OK, "topology", detail, "")
	}
}

// evicts reports whether a lock could be evicted. The volatile policies spare keys with no expiry.
func (p *patient) evicts(isEndless bool) bool {
	policy := p.fact("maxmemory_policy")
	return p.fact("maxmemory") != "0" &&
		(strings.HasPrefix(policy, "allkeys") || strings.HasPrefix(policy, "volatile") && !isEndless)
}

func (p *patient) checkEviction() {
	policy := p.fact("maxmemory_policy")
	if p.evicts(false) {
		p.note(Warn, "eviction", policy+": when memory is full a live lock may be evicted, which stops its job",
			"set maxmemory-policy noeviction, or give locks a server of their own")
	} else {
		p.note(OK, "eviction", policy+", maxmemory "+p.fact("maxmemory_human"), "")
	}
}

func (p *patient) checkPersistence() {
	if p.fact("aof_enabled") == "0" {
		p.note(Warn, "persistence", "running jobs survive a restart, but acquire locks and --once-per periods may not",
			"set appendonly yes")
	} else {
		p.note(OK, "persistence", "the append-only file is on", "")
	}
}

func (p *patient) checkReplicas() {
	online := strings.Count(fmt.Sprint(p.info["Replication"]), "state=online")
	detail := strconv.Itoa(online) + " online"
	switch required := p.request.Replicas; {
	case required != nil && *required > online:
		p.note(Fail, "replicas", fmt.Sprintf("%s, but --replicas is %d", detail, *required), "bring replicas back, or lower --replicas")
	case online == 0 && p.route.Topology() != conn.Single:
		p.note(Warn, "replicas", detail+", so nothing can take over", "add a replica")
	default:
		p.note(OK, "replicas", detail, "")
	}
}

func (p *patient) checkFailover(ctx context.Context) {
	if p.route.Topology() == conn.Single {
		return
	}
	takes, err := p.route.FailoverTime(ctx)
	if err != nil {
		p.note(Warn, "failover", "its timing cannot be read: "+err.Error(), "use a --ttl of three times your failover time")
		return
	}
	detail := fmt.Sprintf("takes about %v; a job rides out %v", takes, (p.request.TTL / 3).Round(time.Millisecond))
	if takes > p.request.TTL/3 {
		p.note(Warn, "failover", detail, fmt.Sprintf("use --ttl %v or more, or have failures detected sooner", 3*takes))
	} else {
		p.note(OK, "failover", detail, "")
	}
}
