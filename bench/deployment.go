package main

import (
	"slices"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// A deployment is every process of Redis that stands behind one URL.
type deployment struct {
	url     string
	servers []*testkit.Server // the primary comes first
}

func (b *bench) deployServer(config ...string) deployment {
	server := testkit.StartServer(b.t, config...)
	return deployment{server.URL(), []*testkit.Server{server}}
}

func (b *bench) deploySentinels(config ...string) deployment {
	group := testkit.Setup{Config: config}.StartSentinels(b.t, 1, failoverAfter, config...)
	return deployment{group.URL(), slices.Concat(group.Nodes, group.Sentinels)}
}

func (b *bench) deployCluster(shards int) deployment {
	cluster := testkit.Setup{Shards: shards}.StartCluster(b.t, failoverAfter, false)
	return deployment{cluster.URL(), cluster.Nodes}
}

// total adds up a field of INFO.
func (b *bench) total(section, field string, servers ...*testkit.Server) (sum float64) {
	for _, server := range servers {
		sum += b.number(find(`\n`+field+`:(\S+)`, server.Do("info", section), "no "+field))
	}
	return sum
}

// cpuTime returns how much the servers have used so far.
func (b *bench) cpuTime(servers ...*testkit.Server) time.Duration {
	seconds := b.total("cpu", "used_cpu_user", servers...) + b.total("cpu", "used_cpu_sys", servers...)
	return time.Duration(seconds * float64(time.Second))
}

// meterCPU returns a function that tells how many cores the servers have kept busy since this call.
func (b *bench) meterCPU(servers ...*testkit.Server) (cores func() float64) {
	before, start := b.cpuTime(servers...), time.Now()
	return func() float64 { return float64(b.cpuTime(servers...)-before) / float64(time.Since(start)) }
}

// scriptUse is the work that a server has done in scripts.
type scriptUse struct {
	calls float64
	spent time.Duration
}

func (b *bench) scriptUse(server *testkit.Server) scriptUse {
	calls, spent := server.CommandStats(`eval\w*`)
	return scriptUse{float64(calls), spent}
}

func (u scriptUse) since(before scriptUse) scriptUse {
	return scriptUse{u.calls - before.calls, u.spent - before.spent}
}

func (u scriptUse) each() float64 { return float64(u.spent) / u.calls }
