// Package proc runs a command as a job: a process group and all that descends
// from it, which dies if this process dies or freezes.
//
// Two things see to that. A watcher process finds and kills the whole job, and
// on Linux the kernel kills every process group that a survey has seen. Other
// systems, and Linux under the build tag "portable", have only the watcher, and
// see only the command's own group.
package proc

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// Job is one run of a command. A process has at most one, since it reaps every
// child. Only SetDeadline may be called from a second goroutine.
type Job struct {
	// PID is that of the command, and the ID of its process group.
	PID int

	scope    scope
	seen     groupSet
	guard    guard
	surveyor surveyor

	childSignals chan os.Signal
	isChildless  bool
	reached      map[syscall.Signal][]int // the processes that a forwarded signal went to
}

// Prepare does all that can be done before the command may start. A job that
// is not guarded outlives this process.
func Prepare(isGuarded bool) *Job {
	j := &Job{scope: newScope(), childSignals: make(chan os.Signal, 1), reached: map[syscall.Signal][]int{}}
	j.scope.Mark = newMark()
	j.guard.prepare(isGuarded)
	return j
}

// Start runs args as the leader of a new process group, which becomes the
// foreground group of the given terminal. It inherits all our descriptors.
func (j *Job) Start(args, env []string, terminal int) error {
	command, err := Find(args)
	if err != nil {
		return err
	}
	if err = j.guard.beforeStart(j.scope); err == nil {
		err = j.launch(command, env, terminal)
	}
	if err != nil {
		return &StartError{Name: args[0], Cause: err}
	}
	signal.Notify(j.childSignals, syscall.SIGCHLD)
	return nil
}

// Changed is signalled when Reap has something to do.
func (j *Job) Changed() <-chan os.Signal { return j.childSignals }

// Reap returns each stop of the command, and its end. It also collects orphans,
// which come to us as their subreaper or as PID 1.
//
// Nothing else reaps. So between two calls, a child's PID names only that child.
func (j *Job) Reap() []syscall.WaitStatus {
	var changes []syscall.WaitStatus
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		j.isChildless = errors.Is(err, syscall.ECHILD)
		if pid <= 0 {
			break
		}
		if pid == j.scope.Command {
			changes = append(changes, status)
		}
		if !status.Stopped() {
			j.forget(pid)
		}
	}
	// Once a group is empty, a stranger may get its ID.
	if j.scope.Command == 0 && j.scope.Group != 0 && !groupExists(j.scope.Group) {
		j.scope.Group = 0
	}
	j.guard.watcher.setScope(j.scope)
	return changes
}

func (j *Job) forget(pid int) {
	if pid == j.scope.Command {
		j.scope.Command = 0
	}
	j.guard.watcher.forget(pid)
}

// IsGone reports whether the last of the job's processes has ended. It never
// takes a process that it cannot see for one that has.
func (j *Job) IsGone() bool {
	isEmpty, err := j.view().isEmpty()
	looksGone := isEmpty && err == nil
	if !j.scope.OwnsChildren || j.scope.IsScattered {
		return looksGone
	}
	// wait(2) knows even of descendants that /proc hides, but it counts the watcher too.
	if looksGone {
		j.guard.watcher.dismiss()
	}
	return j.isChildless
}

// Survivors names the job's processes.
func (j *Job) Survivors() []string {
	members, _, _ := j.view().members()
	var names []string
	for _, member := range members {
		names = append(names, describe(member))
	}
	if len(names) == 0 {
		return []string{"processes that /proc does not show"}
	}
	return names
}

func (j *Job) view() view {
	return view{scope: j.scope, watcher: j.guard.watcher.processID(), groups: j.seen.list()}
}

// members returns as many of the job's processes as can be seen, and remembers their groups.
func (j *Job) members() []int {
	v := j.view()
	members, _, _ := v.members() // whoever needs all of them goes on until IsGone
	j.seen.add(v.targets(members))
	return members
}
