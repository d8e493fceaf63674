//go:build !portable

package proc

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redlock-run/redlock-run/internal/clock"
)

// guard is a dead man's switch that needs no second process. If we die, the
// kernel closes our tripwires, which kills the job. If we freeze, a timer kills us.
type guard struct {
	timer     int32
	spare     *tripwire        // made ahead of time, for the job's own group
	tripwires map[int]tripwire // by kill(2) target
}

// tripwire is a pipe that sends SIGKILL to its owner when it closes. Closing one
// end signals the other, and either may be first, so both are armed.
type tripwire [2]int

func newGuard() (*guard, error) {
	wire, err := newTripwire()
	if err != nil {
		return nil, err
	}
	g := &guard{spare: &wire, tripwires: map[int]tripwire{}}

	var event struct { // struct sigevent, with SIGEV_SIGNAL
		_      uintptr
		signal int32
		_      [15]int32
	}
	event.signal = int32(unix.SIGKILL)
	_, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, clock.ID, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&g.timer)))
	if errno != 0 {
		return nil, os.NewSyscallError("timer_create", errno)
	}
	return g, nil
}

func newTripwire() (tripwire, error) {
	var wire tripwire
	if err := unix.Pipe2(wire[:], unix.O_CLOEXEC); err != nil {
		return wire, os.NewSyscallError("pipe", err)
	}
	err := errors.Join(wire.set(unix.F_SETSIG, int(unix.SIGKILL)), wire.set(unix.F_SETFL, unix.O_ASYNC))
	return wire, os.NewSyscallError("fcntl", err)
}

func (w tripwire) set(command, value int) error {
	_, readErr := unix.FcntlInt(uintptr(w[0]), command, value)
	_, writeErr := unix.FcntlInt(uintptr(w[1]), command, value)
	return errors.Join(readErr, writeErr)
}

func (w tripwire) remove() {
	_ = errors.Join(w.set(unix.F_SETOWN, 0), unix.Close(w[0]), unix.Close(w[1])) // our own descriptors
}

// coverStart protects the moment between fork and cover. The signal comes when
// the forking thread ends, and Go ends only threads that a goroutine has locked.
func coverStart(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// cover arms the targets, which are sorted, and lets go of groups that have ended.
func (g *guard) cover(targets []int) {
	for target, wire := range g.tripwires {
		if _, isListed := slices.BinarySearch(targets, target); !isListed && errors.Is(unix.Kill(target, 0), unix.ESRCH) {
			wire.remove()
			delete(g.tripwires, target)
		}
	}
	for _, target := range targets {
		if _, isArmed := g.tripwires[target]; isArmed {
			continue
		}
		if g.spare == nil {
			wire, err := newTripwire()
			if err != nil {
				return // out of descriptors; the next call tries again
			}
			g.spare = &wire
		}
		if g.spare.set(unix.F_SETOWN, target) == nil { // else it has ended already
			g.tripwires[target], g.spare = *g.spare, nil
		}
	}
}

// setDeadline takes an absolute time, so being frozen on the way here cannot extend it.
func (g *guard) setDeadline(deadline clock.Instant) {
	var spec unix.ItimerSpec // zero disarms
	if deadline != clock.Never {
		spec.Value = unix.NsecToTimespec(int64(deadline))
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(g.timer), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

func (g *guard) disarm() {
	g.setDeadline(clock.Never)
	for _, wire := range g.tripwires {
		wire.remove()
	}
}

// ServeAsWatcher returns false: Linux needs no watcher.
func ServeAsWatcher() bool { return false }
