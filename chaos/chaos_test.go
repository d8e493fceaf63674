//go:build linux

package chaos

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/chaos/history"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

var (
	seed      = flag.Uint64("seed", 0, "repeat the choices of an earlier run")
	minTime   = flag.Duration("for", 8*time.Second, "inject faults for at least this long")
	minJobs   = flag.Int64("jobs", 0, "go on until this many jobs have run")
	minFaults = flag.Int64("faults", 0, "go on until this many faults have hit")
)

var chosenSeed = sync.OnceValue(func() uint64 { return cmp.Or(*seed, rand.Uint64N(1e9)) })

var releaseBinary, jobBinary string

// TestMain builds first, so that the mutants find all but their mutation in the cache.
func TestMain(m *testing.M) {
	var program testkit.Program
	defer program.Close()
	releaseBinary = testkit.BuildRelease(&program)
	jobBinary = testkit.Build(&program, filepath.Join(testkit.Root(), "chaos", "job"), "job", "-ldflags", "-s -w")
	m.Run()
}

func TestPromisesHoldUnderChaos(t *testing.T) {
	t.Parallel()
	t.Logf("seed %d", chosenSeed())

	var seen, total tally // what the callers saw go by, and what the histories hold
	together(t, topologies, func(top topology) string { return top.name }, func(t *testing.T, top topology) {
		a := scenario{
			wrapper: releaseBinary, topology: top, modes: top.modes, faults: top.faults,
			dice: newDice(top.name), tally: &seen,
		}.start(t)
		time.Sleep(*minTime)
		for (seen.jobs.Load() < *minJobs || seen.faults.Load() < *minFaults) && !t.Failed() {
			time.Sleep(100 * time.Millisecond)
		}
		h := a.finish()
		total.jobs.Add(int64(len(h.Jobs)))
		total.faults.Add(int64(len(h.Faults)))
		t.Log(summarize(h))
		judge(t, h)
	})
	t.Logf("in all: %d jobs, %d faults", total.jobs.Load(), total.faults.Load())
}

// together runs all subtests at once. t.Parallel would run only one per core.
func together[C any](t *testing.T, cases []C, name func(C) string, test func(*testing.T, C)) {
	var subtests sync.WaitGroup
	for _, c := range cases {
		subtests.Go(func() { t.Run(name(c), func(t *testing.T) { test(t, c) }) })
	}
	subtests.Wait()
}

func judge(t *testing.T, h history.History) {
	const shown = 5
	violations := h.Check()
	for _, v := range violations[:min(len(violations), shown)] {
		t.Errorf("-seed %d: %s", chosenSeed(), h.Explain(v))
	}
	if len(violations) > shown {
		t.Errorf("and %d more violations", len(violations)-shown)
	}
}

func summarize(h history.History) string {
	jobs, exits, faults := map[string]int{}, map[int]int{}, map[string]int{}
	for _, job := range h.Jobs {
		jobs[strings.TrimPrefix(h.Calls[job.Call].Lock.Key, tag)]++
	}
	for _, call := range h.Calls {
		exits[call.Exit]++
	}
	for _, fault := range h.Faults {
		faults[fault.Name]++
	}
	return fmt.Sprintf("\n%d jobs: %s\n%d calls, by exit: %s\n%d faults: %s",
		len(h.Jobs), list(jobs), len(h.Calls), list(exits), len(h.Faults), list(faults))
}

func list[K cmp.Ordered](counts map[K]int) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%v (%d)", key, counts[key]))
	}
	return strings.Join(items, ", ")
}
