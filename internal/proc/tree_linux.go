//go:build !portable

package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// tree finds the job's processes. As a subreaper we inherit their orphans, so
// neither setsid nor a double fork hides any.
type tree struct {
	// bystanders were our children before the job began, as a `tee` is when a
	// shell redirects to it and then execs us.
	bystanders []int
}

func newTree() (tree, error) {
	var t tree
	var info unix.Siginfo
	if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil); !errors.Is(err, unix.ECHILD) {
		t.bystanders = t.members(0)
	}
	return t, os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

func (t tree) members(int) []int { return t.walk(func(int) bool { return true }) }

// ownMembers leaves out the jobs of nested wrappers.
func (t tree) ownMembers(int) []int {
	ours, _ := os.Readlink("/proc/self/exe")
	return t.walk(func(pid int) bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		return program != ours
	})
}

func (t tree) walk(descendInto func(pid int) bool) []int {
	self := os.Getpid()
	// The /proc of another PID namespace would name other processes.
	if link, _ := os.Readlink("/proc/self"); link != strconv.Itoa(self) {
		return nil
	}
	pids := slices.DeleteFunc(childrenOf(self), func(pid int) bool { return slices.Contains(t.bystanders, pid) })
	for i := 0; i < len(pids); i++ {
		if descendInto(pids[i]) {
			pids = append(pids, childrenOf(pids[i])...)
		}
	}
	return pids
}

// isEmpty trusts wait(2) where it can, since /proc may skip a process while another exits.
func (t tree) isEmpty(group int, isChildless bool) bool {
	return isChildless || len(t.bystanders) > 0 && len(t.members(group)) == 0
}

// childrenOf finds none for a process that has just ended.
func childrenOf(pid int) []int {
	var children []int
	tasks := fmt.Sprintf("/proc/%d/task/", pid)
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads {
		list, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(field); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

func describe(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return fmt.Sprintf("%s (pid %d)", strings.TrimSpace(string(name)), pid)
}
