package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// siege is a running holder, a queued waiter and a stream of newcomers, which
// all log their work to one file that shows any overlap.
type siege struct {
	*site
	log    string
	holder job
	waiter *testkit.Process
	stop   func()
}

// besiege uses default options, except for the holder's flags.
func besiege(s, holderSite *site, holderFlags ...string) *siege {
	g := &siege{site: s, log: s.file("", 0o644)}
	// The holder's work takes its time to stop, which is when an overlap could happen.
	work := `trap '' TERM; exec "$PROBE" work "$LOG" stdin`
	g.holder = ready(holderSite.with("LOG=" + g.log).start(append(holderFlags, "--kill-after", "1s", "-c", work)...))
	g.waiter = waiting(s.start("--wait", "forever", "--", probe, "work", g.log, "10ms"))

	done := make(chan struct{})
	var newcomers sync.WaitGroup
	for range 2 {
		newcomers.Go(func() {
			for {
				newcomer := s.command(releaseBinary, "-k", s.key, "--", probe, "work", g.log, "10ms")
				output, _ := newcomer.CombinedOutput()
				if code := newcomer.ProcessState.ExitCode(); code != 0 && code != 75 && code != 69 && code != 76 {
					s.Errorf("a newcomer exited %d: %s", code, output)
				}
				select {
				case <-done:
					return
				case <-time.After(20 * time.Millisecond):
				}
			}
		})
	}
	g.stop = sync.OnceFunc(func() { close(done); newcomers.Wait() })
	s.Cleanup(g.stop)
	return g
}

// expectFinishes waits for a renewal on the given server, well after any pause of its.
func (g *siege) expectFinishes(primary *testkit.Server) {
	g.Helper()
	const defaultTTL = 30 * time.Second
	outlast(g.T, primary, g.key, defaultTTL-ttl+3*time.Second)
	equal(g.T, "the key's value", primary.Do("get", g.key), g.holder.token)
	equal(g.T, "jobs so far", len(g.lines(g.log)), 1)
	equal(g.T, "stderr", g.holder.Finish().Stderr.All(), "")
	g.expectOrder()
}

// expectStopped also shows that it was in time: at the deadline, the kernel would have made it 137.
func (g *siege) expectStopped(reason string) {
	g.Helper()
	contains(g.T, g.holder.ExpectExit(76).Stderr.All(), reason)
}

func (g *siege) expectOrder() {
	g.Helper()
	g.waiter.ExpectExit(0)
	g.stop()
	g.expectOrderlyWork(g.log)
}

func TestJobFinishesThroughAFaultOfOneServer(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testkit.Server){
		"restart with no persistence": (*testkit.Server).Restart,
		"all connections killed":      killConnections,
		"scripts flushed":             func(server *testkit.Server) { server.Do("script", "flush") },
	} {
		t.Run(name, func(t *testing.T) {
			s, server := own(t)
			g := besiege(s, s)
			fault(server)
			g.expectFinishes(server)
		})
	}
}

func killConnections(server *testkit.Server) { server.Do("client", "kill", "user", "default") }

func TestJobFinishesThroughARestartFromAnOlderSnapshot(t *testing.T) {
	t.Parallel()
	for name, isHeld := range map[string]bool{"of a free lock": false, "of an earlier holder": true} {
		t.Run(name, func(t *testing.T) {
			s, server := own(t)
			earlier := s.hold()
			if isHeld {
				server.Do("save")
			}
			earlier.Finish()
			if !isHeld {
				server.Do("save")
			}
			g := besiege(s, s)
			server.Restart()
			g.expectFinishes(server)
			contains(t, g.lines(g.log)[0], fmt.Sprint(g.holder.fence))
		})
	}
}

func TestJobFinishesThroughAPasswordRotation(t *testing.T) {
	s, server := own(t, "requirepass old")
	file := s.file("old\n", 0o600)
	s = s.with("REDLOCK_PASSWORD_FILE=" + file)
	g := besiege(s, s)
	server.Do("acl", "setuser", "default", ">new")
	testkit.Must(t, os.Rename(s.file("new\n", 0o600), file))
	outlast(t, server, s.key, 29*time.Second) // no newcomer with the old password is left
	server.Do("acl", "setuser", "default", "<old")
	killConnections(server)
	g.expectFinishes(server)
}

func TestJobFinishesThroughAFailover(t *testing.T) {
	t.Parallel()
	sentinel := func(fault func(*testkit.Sentinels), replacement int) func(*testing.T) {
		return func(t *testing.T) {
			t.Parallel()
			group := testkit.StartSentinels(t, detection)
			s := at(t, group.URL())
			g := besiege(s, s)
			fault(group)
			g.expectFinishes(awaitPrimary(t, group.Nodes[replacement]))
		}
	}
	t.Run("Sentinel, by a crash", sentinel(func(g *testkit.Sentinels) { g.Nodes[0].Kill() }, 1))
	t.Run("Sentinel, by command", sentinel(func(g *testkit.Sentinels) { g.Sentinels[0].Do("sentinel", "failover", testkit.MasterName) }, 1))
	t.Run("Sentinel, the replica dies", sentinel(func(g *testkit.Sentinels) { g.Nodes[1].Kill() }, 0))

	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testkit.StartCluster(t, detection, true)
		s := at(t, cluster.URL())
		primary, replica := cluster.Owner(s.key)
		g := besiege(s, s.via(primary.URL()))
		primary.Kill()
		g.expectFinishes(awaitPrimary(t, replica))
	})
}

func awaitPrimary(t *testing.T, server *testkit.Server) *testkit.Server {
	testkit.Eventually(t, "the failover", func() bool { return server.Info("role") == "master" })
	return server
}

func TestJobFinishesThroughARoleSwap(t *testing.T) {
	t.Parallel()
	for name, doesNameMove := range map[string]bool{"behind one name": true, "at a fixed address": false} {
		t.Run(name, func(t *testing.T) {
			s, old := own(t)
			promoted, name := old.StartReplica(), testkit.StartProxy(t, old.Addr)
			g := besiege(s.via(name.Addr), s.via(name.Addr))
			old.Do("failover")
			awaitPrimary(t, promoted)
			if !doesNameMove {
				outlast(t, promoted, s.key, 29*time.Second)
			}
			name.Retarget(promoted.Addr)
			g.expectFinishes(promoted)
		})
	}
}

func TestJobFinishesWhenItsReplicaDies(t *testing.T) {
	s, primary := own(t)
	replica := primary.StartReplica()
	g := besiege(s, s)
	replica.Kill()
	g.expectFinishes(primary)
}

func TestQuorumOutlivesTwoOfFive(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testkit.Server){"dead": (*testkit.Server).Kill, "frozen": (*testkit.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := testkit.StartQuorum(t, 5)
			s := at(t, testkit.Addrs(servers)...)
			g := besiege(s, s)
			fault(servers[0])
			fault(servers[3])
			g.expectFinishes(servers[1])

			// A time-out is a second, and would slow every run. A busy machine slows only some.
			testkit.Eventually(t, "a run that waits for no time-out", func() bool {
				started := time.Now()
				s.using(releaseBinary).expectFree()
				return time.Since(started) < 500*time.Millisecond
			})
		})
	}
}

func TestJobIsStoppedWhenThreeOfFiveAreGone(t *testing.T) {
	t.Parallel()
	servers := testkit.StartQuorum(t, 5)
	s := at(t, testkit.Addrs(servers)...)
	g := besiege(s, s, "--ttl", "3s")
	for _, server := range servers[:3] {
		server.Kill()
	}
	g.expectStopped("no quorum")
	s.expect(69, "no quorum (2 of 5", "--", "true")
	servers[0].Start()
	g.expectOrder()
}

func TestJobIsStoppedWhenCutOffWithItsPrimary(t *testing.T) {
	t.Parallel()
	group := testkit.StartSentinels(t, detection, "user default on >peers >holder ~* &* +@all", "sentinel sentinel-pass peers")
	old := group.Nodes[0]
	old.Do("acl", "setuser", "holder", "on", ">pw", "~*", "&*", "+@all")
	s := at(t, group.URL()).with("REDLOCK_SENTINEL_PASSWORD=peers")
	g := besiege(s, s.via(strings.Replace(group.URL(), "://", "://holder:pw@", 1)).with("REDLOCK_SENTINEL_PASSWORD=holder"), "--ttl", "6s")

	// The holder now reaches only the old primary, and nobody else can use that.
	for _, sentinel := range group.Sentinels {
		sentinel.Do("acl", "setuser", "default", "<holder")
		killConnections(sentinel)
	}
	old.Do("config", "set", "maxclients", "1")
	killConnections(old)

	g.expectStopped("confirm that it is still the primary")
	awaitPrimary(t, group.Nodes[1])
	g.expectOrder()
}

func TestLockPassesOnOnlyAfterAForgottenJobHasStopped(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*testkit.Server, string){
		"DEL":      func(server *testkit.Server, key string) { server.Do("del", key) },
		"FLUSHALL": func(server *testkit.Server, _ string) { server.Do("flushall") },
		"eviction": func(server *testkit.Server, _ string) {
			server.Do("config", "set", "maxmemory-policy", "volatile-lru")
			server.Do("config", "set", "maxmemory", "1")
			server.Do("config", "set", "maxmemory", "0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, server := own(t)
			g := besiege(s, s)
			forget(server, s.key)
			g.expectStopped("deleted, evicted or flushed")
			g.expectOrder()
		})
	}
}

func TestJobFinishesWhenMemoryRunsOut(t *testing.T) {
	s, server := own(t)
	g := besiege(s, s)
	server.Do("config", "set", "maxmemory", "1")
	s.expect(69, "OOM", "--", "true")
	g.expectFinishes(server)
}

func TestHolderWithoutChannelsIsStillGuarded(t *testing.T) {
	s, server := own(t, "user default on nopass ~* resetchannels +@all")
	g := besiege(s, s)
	server.Restart()
	outlast(t, server, s.key, 30*time.Second)
	server.Do("flushall")
	g.expectStopped("deleted, evicted or flushed")
	g.expectOrder()
}

func TestNewcomersPauseForAHolderThatIsSlowToReturn(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"ping", "save"} {
		t.Run("after "+before, func(t *testing.T) {
			s, server := own(t)
			s.expectFree()
			server.Do(before)
			link := testkit.StartProxy(t, server.Addr)
			g := besiege(s, s.via(link.Addr))
			link.Silence()
			server.Restart()
			testkit.Eventually(t, "newcomers to ask", func() bool { return scriptCalls(server) > 4 })
			link.Resume()
			g.expectFinishes(server)
		})
	}
}

func TestJobIsKilledAtOnceIfAnotherIsAlreadyIn(t *testing.T) {
	s, server := own(t)
	link := testkit.StartProxy(t, server.Addr)
	holder := ready(s.via(link.Addr).start("--ttl", "1h", "--kill-after", "1h", "--", probe, "signals"))
	link.Silence()
	server.Restart()
	successor := s.hold()
	link.Resume()
	contains(t, holder.ExpectExit(76).Stderr.All(), "another holder has it")
	equal(t, "the key's value", server.Do("get", s.key), successor.token)
}
