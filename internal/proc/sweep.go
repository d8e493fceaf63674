package proc

import (
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redlock-run/redlock-run/internal/clock"
)

const (
	blindRetry  = 20 * time.Millisecond
	slowestPoll = time.Second
)

// serveAsWatcher kills the job when a deadline comes, and when the wrapper dies,
// which closes the pipe. Otherwise it sleeps until the wrapper kills it.
func serveAsWatcher() {
	// These may be sent to every process of a service, and mean the job.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT)
	rename(watcherName)
	reserveThreads(2)

	pipe, err := os.Stdin.SyscallConn()
	if err != nil {
		os.Exit(1)
	}
	current := order{deadline: clock.Never}
	for {
		now := clock.Now()
		if isWrapperAlive := current.update(); !isWrapperAlive {
			outlive(sweep(current.scope))
			os.Exit(0)
		}
		if now >= current.deadline {
			sweep(current.scope)
			current.deadline = clock.Never
		}
		_ = os.Stdin.SetReadDeadline(time.Now().Add(min(clock.Until(current.deadline), time.Hour)))
		_ = pipe.Read(isReadable)
	}
}

// update takes the latest order from stdin. It returns false if no more can come.
func (o *order) update() bool {
	for {
		n, err := syscall.Read(syscall.Stdin, o.bytes()) // a pipe never splits so short a write
		if n <= 0 && !errors.Is(err, syscall.EINTR) {
			return errors.Is(err, syscall.EAGAIN)
		}
	}
}

func isReadable(fd uintptr) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n != 0
}

// sweep returns the job's processes when each has had KILL, or may not be sent it.
func sweep(s scope) []int {
	if s.Wrapper == 0 { // no order has come
		return nil
	}
	// While the command is not reaped, its group's ID is surely the job's.
	var group []int
	if s.Command != 0 {
		group = s.commandGroup()
	}
	signalEach(group, syscall.SIGSTOP) // this needs no search, and frees the CPU for one

	v := view{scope: s, watcher: os.Getpid(), stopsOnSight: true}
	killed := map[int]bool{}
	// One search can miss the child of a process that forks and exits meanwhile.
	for quietSearches := 0; quietSearches < 2; quietSearches++ {
		members, _, err := v.members()
		targets := v.targets(slices.Concat(members, group))
		signalEach(targets, syscall.SIGKILL)
		for _, target := range targets {
			if target < 0 {
				favour(-target) // a killed process runs no more code, but needs the CPU to close its files
			}
		}
		for _, member := range members {
			if !killed[member] {
				killed[member], quietSearches = true, -1
			}
		}
		if err != nil {
			quietSearches = -1
			time.Sleep(blindRetry)
		}
		group, v.IsScattered = nil, true // the wrapper's descendants were the quickest to find
	}
	return slices.Collect(maps.Keys(killed))
}

// outlive keeps a file lock held. A large process has its files and ports for a while after KILL.
func outlive(members []int) {
	for pause := time.Millisecond; ; pause = min(pause+pause/4, slowestPoll) {
		if members = slices.DeleteFunc(members, hasEnded); len(members) == 0 {
			return
		}
		time.Sleep(pause)
	}
}
