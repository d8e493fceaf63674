//go:build !portable

package proc

import (
	"math"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// taskRoom returns how many more processes and threads we and the job may have, at most.
func taskRoom() int {
	room := math.MaxInt32
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil {
		room = int(min(limit.Cur, math.MaxInt32))
	}
	root, group := pidsCgroup()
	for ; ; group = path.Dir(group) {
		if most, ok := readNumber(path.Join(root, group, "pids.max")); ok {
			used, _ := readNumber(path.Join(root, group, "pids.current"))
			room = min(room, max(most-used, 0))
		}
		if len(group) <= 1 {
			return room
		}
	}
}

// pidsCgroup returns the usual mount point of the pids controller, and our place below it.
func pidsCgroup() (root, group string) {
	text, _ := readProc("/proc/self/cgroup")
	root = "/sys/fs/cgroup/pids"
	_, rest, isVersion1 := strings.Cut(text, ":pids:")
	if !isVersion1 {
		root = path.Dir(root)
		_, rest, _ = strings.Cut(text, "0::")
	}
	group, _, _ = strings.Cut(rest, "\n")
	return root, group
}

func readNumber(file string) (int, bool) {
	text, _ := readProc(file)
	n, err := strconv.Atoi(strings.TrimSpace(text))
	return n, err == nil
}
