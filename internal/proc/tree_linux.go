//go:build !portable

package proc

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// newScope makes us a subreaper if the kernel allows it. The job's orphans then
// come to us, so neither setsid nor a double fork hides any.
func newScope() scope {
	s := scope{Wrapper: os.Getpid(), WrapperGroup: unix.Getpgrp()}
	s.IsScattered = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != nil && s.Wrapper != 1
	var info unix.Siginfo
	s.OwnsChildren = errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
	return s
}

// members returns the job's processes, how many files were read to find them,
// and an error if it may have missed some.
func (v view) members() (members []int, reads int, err error) {
	if !hasProcfs() {
		return v.commandGroup(), 0, nil
	}
	var s search
	members = descend(&s, v.roots(&s))
	return members, s.reads, s.err
}

func (v view) isEmpty() (bool, error) {
	if !hasProcfs() {
		return v.commandGroup() == nil, nil
	}
	// Our children stay listed until we reap them. Scattered processes do not, and
	// one search can miss a new child whose PID has wrapped round.
	var first, second search
	isEmpty := len(v.roots(&first)) == 0 && (!v.IsScattered || len(v.roots(&second)) == 0)
	return isEmpty, errors.Join(first.err, second.err)
}

// roots returns members from which all the others descend.
func (v view) roots(s *search) []int {
	roots := slices.DeleteFunc(slices.Clone(s.childrenOf(v.Wrapper)), func(pid int) bool {
		return pid == v.watcher || !v.OwnsChildren && pid != v.Command && !v.isKnown(s, pid)
	})
	if self := os.Getpid(); self != v.Wrapper && os.Getppid() != v.Wrapper {
		roots, v.IsScattered = nil, true // the wrapper has died, and its PID is free
	}
	if !v.IsScattered {
		return roots
	}
	return append(roots, v.scattered(s)...)
}

// scattered looks at every process. One that has ended by then may have left a
// child that was not listed, so it looks again at those that are new.
func (v view) scattered(s *search) (members []int) {
	isSeen := map[int]bool{v.Wrapper: true, v.watcher: true}
	for isComplete := false; !isComplete; {
		isComplete = true
		for _, pid := range s.everyProcess() {
			if isSeen[pid] {
				continue
			}
			isSeen[pid] = true
			isMember := v.isWithCommand(pid) || v.isMarked(s, pid)
			if isMember && v.stopsOnSight {
				_ = unix.Kill(pid, unix.SIGSTOP)
			}
			switch {
			case isMember && s.stat(pid).isAlive:
				members = append(members, pid)
			case isMember || !exists(pid):
				isComplete = false
			}
		}
	}
	return members
}

// isWithCommand trusts the group's ID only while the command is not reaped.
func (v view) isWithCommand(pid int) bool {
	group, err := unix.Getpgid(pid)
	return err == nil && v.Command != 0 && group == v.Command
}

// isKnown tells the job's orphans from a bystander's.
func (v view) isKnown(s *search, child int) bool {
	group, err := unix.Getpgid(child)
	return err == nil && (group == v.Group && group != 0 || has(v.groups, -group)) || v.isMarked(s, child)
}

func (v view) isMarked(s *search, pid int) bool {
	isOn, err := v.Mark.isOn(pid)
	s.note(err)
	return isOn
}

// descend returns the roots and their descendants, in order.
func descend(s *search, roots []int) []int {
	isFound := map[int]bool{}
	var found []int
	for queue := roots; len(queue) > 0; queue = queue[1:] {
		if pid := queue[0]; !isFound[pid] {
			isFound[pid], found = true, append(found, pid)
			queue = append(queue, s.childrenOf(pid)...)
		}
	}
	slices.Sort(found)
	return found
}

// withoutNestedJobs leaves out what descends from a member that runs this program.
func withoutNestedJobs(members []int) []int {
	var s search
	var nested []int
	ours, err := os.Readlink("/proc/self/exe")
	for _, pid := range members {
		if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); err == nil && program == ours {
			nested = append(nested, s.childrenOf(pid)...)
		}
	}
	nested = descend(&s, nested)
	return slices.DeleteFunc(members, func(pid int) bool { return has(nested, pid) })
}
