package proc

import (
	"errors"
	"slices"
	"syscall"
)

// SignalCommand signals the command alone, unless it has ended.
func (j *Job) SignalCommand(sig syscall.Signal) {
	if j.scope.Command != 0 {
		_ = syscall.Kill(j.scope.Command, sig)
	}
}

// SignalGroup signals the command's process group, unless it has ended.
func (j *Job) SignalGroup(sig syscall.Signal) {
	if j.scope.Group != 0 {
		_ = syscall.Kill(-j.scope.Group, sig)
	}
}

// TerminateGroup asks the command's process group to end.
func (j *Job) TerminateGroup(sig syscall.Signal) {
	j.reached[sig] = slices.DeleteFunc(j.members(), func(member int) bool {
		group, _ := syscall.Getpgid(member)
		return member > 0 && group != j.scope.Group
	})
	j.SignalGroup(sig)
}

// Terminate asks every process of the job to end. Many programs take a second
// signal as an order to skip their clean-up, so none that has had sig gets it again.
func (j *Job) Terminate(sig syscall.Signal) {
	targets := withoutNestedJobs(j.members()) // a nested wrapper passes the signal on by itself
	if len(j.reached[sig]) == 0 {
		targets = j.withCommandGroup(targets)
	}
	signalEach(slices.DeleteFunc(targets, func(target int) bool { return slices.Contains(j.reached[sig], target) }), sig)
	j.SignalAll(syscall.SIGCONT) // a stopped process cannot act on it
}

// SignalAll signals every process of the job, once.
func (j *Job) SignalAll(sig syscall.Signal) { signalEach(j.withCommandGroup(j.members()), sig) }

func signalEach(targets []int, sig syscall.Signal) {
	for _, target := range targets {
		_ = syscall.Kill(target, sig) // Survivors names those that we may not signal
	}
}

// Kill kills every process of the job that can be seen now.
func (j *Job) Kill() {
	// What needs no search goes first. It also frees the CPU for the search.
	j.SignalGroup(syscall.SIGSTOP)
	j.SignalAll(syscall.SIGKILL)
}

// Freeze stops every process of the job, and reports whether it could.
func (j *Job) Freeze() bool {
	j.SignalAll(syscall.SIGSTOP)
	// A second pass, for whatever left its group during the first.
	members, _, err := j.view().members()
	return err == nil && !slices.ContainsFunc(members, func(member int) bool {
		return errors.Is(syscall.Kill(member, syscall.SIGSTOP), syscall.EPERM)
	})
}

// withCommandGroup returns targets that reach the command's group even if none of it was seen.
func (j *Job) withCommandGroup(members []int) []int {
	return j.scope.targets(slices.Concat(members, j.scope.commandGroup()))
}
