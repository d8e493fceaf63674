package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

type toolName string

const (
	redlockRun toolName = "redlock-run"
	flock      toolName = "flock"
	etcdctl    toolName = "etcdctl"
	redsync    toolName = "redsync"
)

var (
	peerNames = []toolName{flock, etcdctl, redsync}
	toolNames = append([]toolName{redlockRun}, peerNames...)
)

// A tool waits for a lock and runs a job under it. Each has a server to itself.
type tool struct {
	name toolName
	addr string // the server's, or "" if it needs none
	// prefix returns the words that come before the job's.
	prefix func(addr, key string) []string
	// waiters counts the processes that are waiting for a held lock.
	waiters func(key string) int
	// requests counts what the server is asked during the next while.
	requests func(while time.Duration) (int, error)
}

func (t tool) command(key string, job ...string) []string {
	return slices.Concat(t.prefix(t.addr, key), job)
}

// at returns the same tool with another address for its server.
func (t tool) at(addr string) tool {
	t.addr = addr
	return t
}

// wrapper returns the words that run a job under redlock-run.
func (b *bench) wrapper(key string, options ...string) []string {
	return slices.Concat([]string{b.binary, "--key", key, "--wait", "10m"}, options, []string{"--"})
}

func (b *bench) redlockRun(server *testkit.Server) tool {
	locker := b.openLocker(server)
	return tool{
		name: redlockRun, addr: server.Addr,
		prefix: func(addr, key string) []string { return b.wrapper(key, "--redis", "redis://"+addr) },
		waiters: func(key string) int {
			status, err := locker.Status(context.Background(), key)
			testkit.Must(b.t, err)
			return len(status.Waiters)
		},
		requests: func(while time.Duration) (int, error) { return redisRequests(server.Addr, while) },
	}
}

func (b *bench) openLocker(server *testkit.Server) *lock.Locker {
	locker, err := lock.Open(lock.Config{URLs: []string{server.URL()}})
	testkit.Must(b.t, err)
	b.t.Cleanup(locker.Close)
	return locker
}

func (b *bench) peer(name toolName) tool {
	return map[toolName]func() tool{flock: b.flock, etcdctl: b.etcdctl, redsync: b.redsync}[name]()
}

func (b *bench) flock() tool {
	binary, dir := b.locate("flock"), b.t.TempDir()
	return tool{
		name:   flock,
		prefix: func(_, key string) []string { return []string{binary, filepath.Join(dir, key)} },
		waiters: func(key string) int {
			var file syscall.Stat_t
			testkit.Must(b.t, syscall.Stat(filepath.Join(dir, key), &file))
			return strings.Count(b.read("/proc/locks"), fmt.Sprintf(":%d ", file.Ino)) - 1
		},
	}
}

func (b *bench) redsync() tool {
	server := testkit.StartServer(b.t)
	binary := b.install(testkit.Build(b.t, source("redsync"), "redsync", "-ldflags", "-s -w"))
	return tool{
		name: redsync, addr: server.Addr,
		prefix: func(addr, key string) []string { return []string{binary, addr, key} },
		// It has no queue, but each process keeps one connection.
		waiters:  func(string) int { return strings.Count(server.Do("client", "list"), " user=default ") - 1 },
		requests: func(while time.Duration) (int, error) { return redisRequests(server.Addr, while) },
	}
}

// redisRequests watches MONITOR, since INFO also counts the commands inside scripts.
func redisRequests(addr string, while time.Duration) (count int, err error) {
	monitor, err := net.Dial("tcp", addr)
	if err != nil {
		return 0, err
	}
	defer monitor.Close()
	if _, err := io.WriteString(monitor, "MONITOR\r\n"); err != nil {
		return 0, err
	}
	if err := monitor.SetReadDeadline(time.Now().Add(while)); err != nil {
		return 0, err
	}
	lines := bufio.NewScanner(monitor)
	for lines.Scan() {
		if strings.Contains(lines.Text(), " [0 127.0.0.1:") {
			count++
		}
	}
	if !os.IsTimeout(lines.Err()) {
		return 0, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
	}
	return count, nil
}
