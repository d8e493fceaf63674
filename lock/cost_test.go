package lock

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

// commandsOf counts the commands of that name that Redis runs for some work.
// Unlike its time, that is the same on any machine.
func commandsOf(name string, work func()) int {
	pattern := name + `[^:]*` // with its subcommands
	before, _ := server.CommandStats(pattern)
	work()
	after, _ := server.CommandStats(pattern)
	return after - before
}

const everyCommand = ""

func TestCostDoesNotGrowWithTheQueueOrThePool(t *testing.T) {
	type cost struct{ firstRenewal, nextRenewal, refresh, handOver int }
	var costs []cost
	for _, size := range []int{10, 512} {
		s := newSimulation(t, 1)
		s.warmUp()
		var crowd []*caller
		for i := range 2 * size {
			crowd = append(crowd, s.start(member{ID: newID(), Slots: size, Polling: true}))
			if err := s.acquire(crowd[i], true); (err == nil) != (i < size) {
				t.Fatalf("caller %d of a pool of %d got %v", i, size, err)
			}
		}
		holder, waiter := crowd[size-1], crowd[size]
		renew := func() {
			s.pass(time.Second)
			testkit.Must(t, s.renew(holder, 0))
		}
		costs = append(costs, cost{
			commandsOf(everyCommand, renew),
			commandsOf(everyCommand, renew),
			commandsOf(everyCommand, func() { s.ask(waiter, true) }),
			commandsOf(everyCommand, func() { s.release(holder, new(0)) }),
		})
		if status := s.status(); len(status.Holders) != size || len(status.Waiters) != size-1 {
			t.Fatalf("%d hold and %d wait", len(status.Holders), len(status.Waiters))
		}
	}
	if costs[1] != costs[0] || costs[0].nextRenewal > costs[0].firstRenewal/2 {
		t.Fatalf("the commands among 20 callers were %+v, and among 1024 %+v", costs[0], costs[1])
	}
}

func TestDrainingBehindDeadWaitersIsLinear(t *testing.T) {
	costOf := func(living int) int {
		s := newSimulation(t, 1)
		s.warmUp()
		var crowd []*caller
		for i := range 1 + 3*living {
			crowd = append(crowd, s.start(member{ID: newID()}))
			s.ask(crowd[i], true)
		}
		for _, killed := range crowd[1 : 1+2*living] {
			s.hangUp(killed)
		}
		commands := commandsOf(everyCommand, func() {
			for _, c := range slices.Delete(crowd, 1, 1+2*living) {
				s.release(c, new(0))
			}
		})
		if grants := strings.Count(s.trace.String(), "is told: granted"); grants != living {
			t.Fatalf("%d of %d living waiters got the lock", grants, living)
		}
		return commands
	}
	if few, many := costOf(10), costOf(100); many > 10*few {
		t.Fatalf("10 waiters behind 20 dead ones took %d commands, and ten times as many %d", few, many)
	}
}

func TestChannelsAreScannedOnlyForSomeoneUnaccountedFor(t *testing.T) {
	firstUse := func(s *simulation, hasFormat1 bool) {
		c := s.start(member{ID: newID()})
		marks := map[mark]bool{reachedMark: true, pollingMark: false, format1Mark: hasFormat1}
		if r := s.send(c, step{Name: "acquire", Marks: marks})[0]; r.Outcome != granted {
			t.Fatalf("the first use of a name got %q", r.Outcome)
		}
	}
	afterRestart := func(s *simulation, isHolderBack bool) {
		s.warmUp()
		holder, waiter := s.start(member{ID: newID()}), s.start(member{ID: newID()})
		testkit.Must(t, s.acquire(holder, false))
		s.nodes[0].replace(false)
		s.connect(holder)
		s.connect(waiter)
		if isHolderBack {
			testkit.Must(t, s.renew(holder, 0))
		}
		for range 2 {
			if s.acquire(waiter, true) == nil {
				t.Fatal("a second holder got in")
			}
			s.pass(3 * time.Second)
		}
	}
	warmUp := commandsOf("pubsub", newSimulation(t, 1).warmUp) // the simulation passes only scans on to Redis
	for _, c := range []struct {
		name  string
		play  func(*simulation)
		scans int
	}{
		{"a new name", func(s *simulation) { firstUse(s, false) }, 0},
		{"a new name, beside 0.1.0", func(s *simulation) { firstUse(s, true) }, 1},
		{"a new name, where its script may have been evicted", func(s *simulation) { s.nodes[0].evictedScripts = 1; firstUse(s, false) }, 1},
		{"a restart, with the holder back", func(s *simulation) { afterRestart(s, true) }, warmUp},
		{"a restart, with the holder silent", func(s *simulation) { afterRestart(s, false) }, warmUp + 1},
	} {
		if got := commandsOf("pubsub", func() { c.play(newSimulation(t, 1)) }); got != c.scans {
			t.Errorf("%s: %d scans, want %d", c.name, got, c.scans)
		}
	}
}

// renewAndWait returns once a renewal that began after the call has been confirmed.
func renewAndWait(t *testing.T, lease *Lease) {
	t.Helper()
	asked := clock.Now()
	lease.RenewNow()
	testkit.Eventually(t, "a renewal", func() bool { return lease.Outlook(0).Confirmed >= asked })
}

func TestHealthyHolderKeepsTwoConnections(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (string, []*testkit.Server){
		"Sentinel": func(t *testing.T) (string, []*testkit.Server) {
			group := testkit.StartSentinels(t, time.Minute)
			return group.URL(), slices.Concat(group.Nodes, group.Sentinels)
		},
		"Cluster": func(t *testing.T) (string, []*testkit.Server) {
			cluster := testkit.StartCluster(t, time.Minute, false)
			return cluster.URL(), cluster.Nodes
		},
	} {
		t.Run(name, func(t *testing.T) {
			url, servers := start(t)
			_, lease := acquireAt(t, Config{URLs: []string{url}}, 0)
			defer lease.Release(t.Context(), 0) //nolint:errcheck // the servers are about to go
			ours := regexp.MustCompile(` name= .* flags=[NP] .* user=default`)
			testkit.Eventually(t, "the holder to close what it does not need", func() bool {
				renewAndWait(t, lease)
				connections := 0
				for _, s := range servers {
					connections += len(ours.FindAllString(s.Do("client", "list"), -1))
				}
				return connections == 2
			})
		})
	}
}

func TestRenewalReplicatesLittle(t *testing.T) {
	primary := testkit.StartServer(t)
	primary.StartReplica()
	primary.Do("config", "set", "repl-ping-replica-period", "3600")
	_, lease := acquireAt(t, Config{URLs: []string{primary.Addr}}, time.Hour)
	defer lease.Release(t.Context(), 0) //nolint:errcheck // the servers are about to go
	offset := func() int {
		renewAndWait(t, lease)
		bytes, _ := strconv.Atoi(primary.Info("master_repl_offset"))
		return bytes
	}
	offset()
	// The name is in the lock's key once, and in that of its leases twice.
	limit := 300 + 3*len(lease.session.request.Key)
	if before, after := offset(), offset(); after <= before || after-before > limit {
		t.Fatalf("a renewal replicated %d bytes; the limit is %d", after-before, limit)
	}
}
