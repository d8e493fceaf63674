// Package proc runs a command as a job: a process group and all that descends
// from it, which dies if this process dies or freezes.
//
// Linux has the kernel do that. Other systems, and Linux under the build tag
// "portable", use a watcher process and see only the job's own group.
package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// NoTerminal starts a job without handing it the terminal.
const NoTerminal = -1

// Job is one run of a command. A process has at most one, since it reaps every child.
type Job struct {
	// PID is that of the command, and the ID of its process group.
	PID int

	tree        tree
	guard       *guard // nil if the job may outlive us
	deadline    clock.Instant
	changes     chan syscall.WaitStatus
	reaped      chan struct{}
	isChildless atomic.Bool
	wasTermed   []int
}

// Prepare does all that can be done before the command may start.
func Prepare(guarded bool) (*Job, error) {
	j := &Job{deadline: clock.Never, changes: make(chan syscall.WaitStatus, 1), reaped: make(chan struct{}, 1)}
	var err error
	if j.tree, err = newTree(); err == nil && guarded {
		j.guard, err = newGuard()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot set up the dead man's switch: %w", err)
	}
	return j, nil
}

// Start runs the command as the leader of a new process group, which becomes
// the foreground group of the given terminal. It inherits all our descriptors.
func (j *Job) Start(command Command, env []string, terminal int) error {
	attr := &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: terminal != NoTerminal, Ctty: max(terminal, 0)},
	}
	if j.guard != nil {
		coverStart(attr.Sys)
	}
	pid, err := syscall.ForkExec(command.Path, command.Args, attr)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line
		pid, err = syscall.ForkExec(shell, slices.Concat([]string{shell, command.Path}, command.Args[1:]), attr)
	}
	if errors.Is(err, fs.ErrNotExist) && exists(command.Path) {
		err = fmt.Errorf("its interpreter is missing (check its #! line, and for CRLF line ends): %w", err)
	}
	if err != nil {
		return &StartError{Name: command.Args[0], Cause: err}
	}
	j.PID = pid
	if j.guard != nil {
		j.guard.cover([]int{-pid})
	}
	go j.reap()
	return nil
}

// reap also collects orphans, which come to us as their subreaper or as PID 1.
func (j *Job) reap() {
	for isOver := false; !j.isChildless.Load(); {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		j.isChildless.Store(errors.Is(err, syscall.ECHILD))
		if pid == j.PID && !isOver {
			isOver = !status.Stopped()
			j.changes <- status
			continue
		}
		select {
		case j.reaped <- struct{}{}:
		default:
		}
	}
}

// Changes delivers each stop of the command, and then its end.
func (j *Job) Changes() <-chan syscall.WaitStatus { return j.changes }

// Reaped is signalled when IsGone may have become true.
func (j *Job) Reaped() <-chan struct{} { return j.reaped }

// IsGone reports whether the last of the job's processes has ended.
func (j *Job) IsGone() bool { return j.tree.isEmpty(j.PID, j.isChildless.Load()) }

// Survivors names the job's processes.
func (j *Job) Survivors() []string {
	var names []string
	for _, pid := range j.tree.members(j.PID) {
		names = append(names, describe(pid))
	}
	return names
}

// SetDeadline has the job, and us, killed at a moment unless it is moved again.
func (j *Job) SetDeadline(deadline clock.Instant) {
	if j.guard != nil && deadline != j.deadline {
		j.deadline = deadline
		j.guard.setDeadline(deadline)
	}
}

// CoverNewGroups extends the dead man's switch to groups that the job has made.
func (j *Job) CoverNewGroups() {
	if j.guard != nil {
		j.guard.cover(j.targets())
	}
}

// Disarm lets whatever is left of the job outlive us.
func (j *Job) Disarm() {
	if j.guard != nil {
		j.guard.disarm()
		j.guard = nil
	}
}
