package main

import (
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// The work is always a grandchild that ignores TERM.
var descendants = map[string]string{
	"grandchild":  `"$PROBE" beat "$BEATS" & wait`,
	"timeout":     `timeout 100 "$PROBE" beat "$BEATS" & wait`,
	"setsid":      `setsid "$PROBE" beat "$BEATS" & wait`,
	"double fork": `(setsid "$PROBE" beat "$BEATS" &); exec sleep 100`,
}

// A fault befalls a holder. It returns for how long it kept the rival from the server.
type fault func(holder job, link *testkit.Proxy, server *testkit.Server) time.Duration

var holderFaults = map[string]fault{
	"wrapper killed": func(holder job, _ *testkit.Proxy, _ *testkit.Server) time.Duration {
		holder.Kill()
		return 0
	},
	"wrapper frozen": func(holder job, _ *testkit.Proxy, _ *testkit.Server) time.Duration {
		holder.Signal(syscall.SIGSTOP)
		return 0
	},
	"link silent": func(holder job, link *testkit.Proxy, _ *testkit.Server) time.Duration {
		link.Silence()
		holder.expectLeaseRunsOut("(Redis is unavailable")
		return 0
	},
	"server frozen": func(holder job, _ *testkit.Proxy, server *testkit.Server) time.Duration {
		server.Freeze()
		time.AfterFunc(ttl, server.Thaw) // as the lease ends
		holder.expectLeaseRunsOut("")
		return ttl
	},
}

func TestJobIsDeadBeforeItsLockPassesOn(t *testing.T) {
	t.Parallel()
	for faultName, fault := range holderFaults {
		for descendant, script := range descendants {
			t.Run(faultName+"/"+descendant, func(t *testing.T) {
				t.Parallel()
				expectExclusion(t, binary, nil, script, fault)
			})
		}
	}
}

// The wrapper must kill such a job, and call off its own death, in the last 250 ms
// of the lease. So this test runs before the parallel ones keep the machine busy.
func TestWrapperThatKillsItsJobAsTheLeaseEndsExits76(t *testing.T) {
	for name, script := range descendants {
		t.Run(name, func(t *testing.T) {
			c, link := onSharedServer(t), testkit.StartProxy(t, sharedServer.Addr)
			holder := awaitJob(c.withRedis(link.Addr).withEnv("BEATS="+c.writeFile("", 0o644)).start("--ttl", "5s", "-c", script))
			link.Silence()
			holder.ExpectExit(76)
			equal(t, "the job lives", isAlive(holder.pid), false)
		})
	}
}

func TestOrdinaryUserGetsTheSameGuarantee(t *testing.T) {
	t.Parallel()
	for name, fault := range holderFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectExclusion(t, binary, testkit.OrdinaryUser(), descendants["double fork"], fault)
		})
	}
}

func TestPortableWatcherGuardsTheJobsGroup(t *testing.T) {
	portable := testkit.BuildRelease(t, "-tags", testkit.Tags+",portable")
	t.Parallel()
	for name, fault := range holderFaults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectExclusion(t, portable, nil, descendants["grandchild"], fault)
		})
	}
	t.Run("spares a daemon", func(t *testing.T) { expectDaemonSpared(onSharedServer(t).withBinary(portable)) })
}

func expectExclusion(t *testing.T, wrapper string, user *syscall.Credential, script string, fault fault) {
	server := testkit.StartServer(t)
	c, link := newClient(t, server.URL()), testkit.StartProxy(t, server.Addr)
	beats := c.writeFile("", 0o666)
	cmd := c.withRedis(link.Addr).withEnv("BEATS="+beats).command(wrapper, "-k", c.key, "--ttl", "2s", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	testkit.ShareWithAllUsers(t, wrapper, probe, beats, filepath.Dir(beats))
	holder := awaitJob(testkit.Start(t, cmd))
	t.Cleanup(func() {
		if isAlive(holder.pid) {
			_ = syscall.Kill(holder.pid, syscall.SIGKILL)
		}
	})
	rival := awaitQueued(c.start("--wait", "forever", "--", probe, "now"))
	watcherOf(t, holder.PID())

	faultAt := time.Now()
	outage := fault(holder, link, server)
	rivalStart, _ := strconv.ParseInt(rival.Await("now"), 10, 64)
	if isAlive(holder.pid) {
		testkit.Eventually(t, "the old job to write or die", func() bool {
			return !isAlive(holder.pid) || lastBeat(c, beats) > rivalStart
		})
	}
	if last := lastBeat(c, beats); last >= rivalStart {
		t.Fatalf("the old job wrote %v after its rival started", time.Duration(last-rivalStart))
	}
	if took := time.Unix(0, rivalStart).Sub(faultAt) - outage; took > ttl+2*time.Second { // a second to ask a silent holder, and one for starting processes
		t.Fatalf("the rival started after %v, with a TTL of %v", took, ttl)
	}
}
