//go:build !linux || portable

package proc

import (
	"math"
	"os"
	"syscall"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// With POSIX alone, the job is the command's process group.

func newScope() scope {
	return scope{Wrapper: os.Getpid(), WrapperGroup: syscall.Getpgrp(), IsScattered: true}
}

func (v view) members() ([]int, int, error) { return v.commandGroup(), 0, nil }
func (v view) isEmpty() (bool, error)       { return v.commandGroup() == nil, nil }

func hasEnded(member int) bool              { return !exists(member) }
func withoutNestedJobs(members []int) []int { return members }
func describe(member int) string            { return describeGroup(member) }

// No process carries a mark.

type mark struct{}

func newMark() mark                 { return mark{} }
func (mark) wear() (takeOff func()) { return func() {} }
func (mark) restore([]int)          {}

// The kernel has no switch, so the watcher is all.

type kernelSwitch struct{}

func (*kernelSwitch) prepare()                  {}
func (*kernelSwitch) isWhole() bool             { return false }
func (*kernelSwitch) cover([]int)               {}
func (*kernelSwitch) setDeadline(clock.Instant) {}
func (*kernelSwitch) trip()                     {}
func (*kernelSwitch) disarm()                   {}

func forkExec(command Command, attr *syscall.ProcAttr, _ syscall.Signal) (int, error) {
	return syscall.ForkExec(command.Path, command.Args, attr)
}

func hasProcfs() bool             { return false }
func executable() (string, error) { return os.Executable() }
func rename(string)               {}
func taskRoom() int               { return math.MaxInt }
func isUnread(int) bool           { return false }
func favour(int)                  {}
