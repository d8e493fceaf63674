package proc

import (
	"errors"
	"slices"
	"syscall"
)

// SignalCommand signals the command alone.
func (j *Job) SignalCommand(sig syscall.Signal) { _ = syscall.Kill(j.PID, sig) }

// SignalGroup signals the command's process group.
func (j *Job) SignalGroup(sig syscall.Signal) {
	if sig == syscall.SIGTERM {
		j.wasTermed = slices.DeleteFunc(j.tree.members(j.PID), func(pid int) bool { return targetOf(pid) != -j.PID })
	}
	_ = syscall.Kill(-j.PID, sig) // it may be gone already
}

// SignalAll signals every process of the job, once.
func (j *Job) SignalAll(sig syscall.Signal) {
	for _, target := range j.targets() {
		_ = syscall.Kill(target, sig) // Survivors names those that we may not signal
	}
}

// Terminate asks every process of the job to end. Many programs take a second
// TERM as an order to skip their clean-up, so none gets one.
func (j *Job) Terminate() {
	targets := j.tree.ownMembers(j.PID) // a nested wrapper passes TERM on by itself
	if len(j.wasTermed) == 0 {
		targets = j.groupsOf(targets)
	}
	for _, target := range targets {
		if !slices.Contains(j.wasTermed, target) {
			_ = syscall.Kill(target, syscall.SIGTERM)
		}
	}
	j.SignalAll(syscall.SIGCONT) // a stopped process cannot act on TERM
}

// Freeze stops every process of the job, and reports whether it could.
func (j *Job) Freeze() bool {
	j.SignalAll(syscall.SIGSTOP)
	// A second pass, for whatever left its group during the first.
	return !slices.ContainsFunc(j.tree.members(j.PID), func(pid int) bool {
		return errors.Is(syscall.Kill(pid, syscall.SIGSTOP), syscall.EPERM)
	})
}

// targets returns arguments for kill(2) that together reach the whole job.
// Signalling groups also reaches a child that is being forked.
func (j *Job) targets() []int { return j.groupsOf(j.tree.members(j.PID)) }

func (j *Job) groupsOf(pids []int) []int {
	targets := []int{-j.PID}
	for _, pid := range pids {
		targets = append(targets, targetOf(pid))
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// targetOf returns the group of a process, unless that group is also ours.
func targetOf(pid int) int {
	if group, err := syscall.Getpgid(pid); err == nil && group > 1 && group != syscall.Getpgrp() {
		return -group
	}
	return pid
}
