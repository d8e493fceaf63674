//go:build linux

package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// leftovers names the processes and locks that remain once patience has run
// out. The lease of a killed holder may rightly be there for a while.
func (a *arena) leftovers() []string {
	for {
		var names []string
		for pid, command := range a.strays() {
			names = append(names, fmt.Sprintf("process %d: %s", pid, command))
		}
		for _, s := range a.shards {
			s.heal()
			for _, m := range a.modes {
				if server := s.primary.Load(); server.Do("exists", m.lock.Key) != "0" {
					names = append(names, fmt.Sprintf("lock %s on %s", m.lock.Key, server.Addr))
				}
			}
		}
		if len(names) == 0 || !rest(a.patience, 100*time.Millisecond) {
			return names
		}
	}
}

// strays returns the command lines of our wrappers and jobs, by pid. They are
// the processes that name our journal, wherever they have been reparented to.
func (a *arena) strays() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		line, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline")) // it may have ended
		if args := strings.Split(string(line), "\x00"); slices.Contains(args, a.journal) {
			found[pid] = strings.Join(args, " ")
		}
	}
	return found
}

func (a *arena) killStrays() {
	for pid := range a.strays() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
	}
}
