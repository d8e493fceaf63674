package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func lastBeat(c *client, path string) int64 {
	beats := c.readLines(path)
	last, _ := strconv.ParseInt(beats[len(beats)-1], 10, 64)
	return last
}

func childrenOf(pid int) (children []int) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		for word := range strings.FieldsSeq(procFile(pid, "task/"+thread.Name()+"/children")) {
			child, _ := strconv.Atoi(word)
			children = append(children, child)
		}
	}
	return children
}

// watcherOf returns once the watcher runs its own program, and is no longer a stand-in.
func watcherOf(t testing.TB, wrapper int) (watcher int) {
	t.Helper()
	testkit.Eventually(t, "a watcher", func() bool {
		children := childrenOf(wrapper)
		i := slices.IndexFunc(children, func(pid int) bool { return procFile(pid, "cmdline") == "redlock-watcher\x00" })
		if i >= 0 {
			watcher = children[i]
		}
		return i >= 0
	})
	return watcher
}

// awaitTripwires returns once the kernel's switch covers that many process groups.
func awaitTripwires(t *testing.T, wrapper, count int) {
	t.Helper()
	testkit.Eventually(t, "tripwires", func() bool {
		armed := 0
		descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fdinfo", wrapper))
		for _, fd := range descriptors {
			var position, flags int
			_, _ = fmt.Sscanf(procFile(wrapper, "fdinfo/"+fd.Name()), "pos: %d\nflags: %o", &position, &flags)
			if flags&syscall.O_ASYNC != 0 {
				armed++
			}
		}
		return armed >= 2*count
	})
}

// detachedWork is work that has left the job's group, session, parent and environment, and ignores TERM.
const detachedWork = `exec 3<&0; (trap '' TERM; setsid env -i "$PROBE" work "$LOG" stdin <&3 &)`

// detachesOnInput hides its work only when told to, so that no survey can have seen it.
const detachesOnInput = `echo started; read x; ` + detachedWork + `; exec sleep 100`

// detachWork has such a job detach its work once the wrapper is frozen.
func detachWork(t testing.TB, p *testkit.Process, wrapper int) {
	t.Helper()
	p.Await("started")
	watcherOf(t, wrapper)
	testkit.Must(t, syscall.Kill(wrapper, syscall.SIGSTOP))
	_, err := fmt.Fprintln(p.Stdin)
	testkit.Must(t, err)
	awaitJob(p)
}

// killOrStop are the signals that a process cannot handle.
var killOrStop = map[string]syscall.Signal{"kill -9": syscall.SIGKILL, "SIGSTOP": syscall.SIGSTOP}
