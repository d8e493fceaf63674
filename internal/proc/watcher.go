package proc

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/redlock-run/redlock-run/internal/clock"
)

const (
	// ShortJob is how long a job may run and pay for no more than a stand-in.
	ShortJob = 10 * time.Millisecond
	// A watcher that keeps dying is replaced ever more slowly, up to this.
	longestRestartDelay = 5 * time.Second
	readyPatience       = 250 * time.Millisecond
	// wakeSignal comes to a watcher when we die, in case it was stopped along with us.
	wakeSignal = syscall.SIGCONT
)

var watcherEnv = []string{"GOMAXPROCS=1"}

// order is what the watcher is to kill, and when. Each replaces the one before.
type order struct {
	scope    scope
	deadline clock.Instant
}

// bytes is the order as it crosses the pipe. Both ends are one program.
func (o *order) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(o)), unsafe.Sizeof(*o)) }

// watcher is the wrapper's end of the watcher process.
type watcher struct {
	mu         sync.Mutex
	order      order
	wasOverdue bool
	lockFile   *os.File
	standIn    standIn

	pid, pipe    int // pid is 0 if none runs
	isDismissed  bool
	restartAt    clock.Instant
	restartDelay time.Duration
	failure      error // of the last start
}

func (w *watcher) keepOpen(file *os.File) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lockFile = file
}

func (w *watcher) processID() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pid
}

// starter starts the watcher's program with these descriptors. ourEnd is of its pipe.
type starter func(command Command, files []uintptr, ourEnd int) (pid int, err error)

// inGroup starts the program at once. Group 0 is a new one, which keeps it clear
// of whatever stops or kills ours.
func inGroup(group int) starter {
	return func(command Command, files []uintptr, _ int) (int, error) {
		attr := &syscall.ProcAttr{Env: watcherEnv, Files: files, Sys: &syscall.SysProcAttr{Setpgid: true, Pgid: group}}
		return forkExec(command, attr, wakeSignal)
	}
}

// lazily starts a stand-in, where there can be one.
func (w *watcher) lazily(command Command, files []uintptr, ourEnd int) (int, error) {
	if pid, err := w.standIn.start(command, watcherEnv, files, ourEnd); err == nil {
		return pid, nil
	}
	return inGroup(0)(command, files, ourEnd)
}

// ensure starts a watcher if none runs.
func (w *watcher) ensure(how starter) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pid != 0 || w.isDismissed {
		return nil
	}
	if w.restartAt.Passed() {
		w.restartDelay = min(2*w.restartDelay+time.Millisecond, longestRestartDelay)
		w.restartAt = clock.Now().Add(w.restartDelay)
		if w.failure = w.start(how); w.failure == nil {
			favour(w.pid)
		}
	}
	return w.failure
}

func (w *watcher) start(how starter) error {
	self, err := executable()
	if err != nil {
		return err
	}
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		return os.NewSyscallError("pipe", err)
	}
	defer syscall.Close(ends[0])
	for _, fd := range ends {
		syscall.CloseOnExec(fd)
		_ = syscall.SetNonblock(fd, true) // our own descriptors
	}
	// The order goes first, in case we die as soon as the watcher exists.
	_, _ = syscall.Write(ends[1], w.order.bytes())

	orders := uintptr(ends[0])
	files := []uintptr{orders, orders, orders} // it prints nothing, and there may be no /dev/null
	if w.lockFile != nil {
		files = append(files, w.lockFile.Fd())
	}
	pid, err := how(Command{Path: self, Args: []string{watcherName}}, files, ends[1])
	if err != nil {
		_ = syscall.Close(ends[1])
		return err
	}
	w.pid, w.pipe = pid, ends[1]
	return nil
}

// awaitReady returns when a new watcher has read its order, which it does once it has its threads.
func (w *watcher) awaitReady() {
	for end := clock.Now().Add(readyPatience); w.processID() != 0 && isUnread(w.pipe) && !end.Passed(); {
		time.Sleep(time.Millisecond)
	}
}

func (w *watcher) setScope(s scope) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send(order{s, w.order.deadline})
}

func (w *watcher) setDeadline(deadline clock.Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := w.order.deadline
	w.send(order{w.order.scope, deadline})
	// The watcher reads the clock and then the pipe. So if the old deadline has
	// not come by now, it will see the new one.
	w.wasOverdue = w.wasOverdue || previous.Passed()
}

func (w *watcher) isOverdue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.wasOverdue || w.order.deadline.Passed()
}

func (w *watcher) send(next order) {
	if next == w.order {
		return
	}
	w.order = next
	if w.pid == 0 {
		return
	}
	if _, err := syscall.Write(w.pipe, next.bytes()); errors.Is(err, syscall.EAGAIN) {
		_ = syscall.Kill(w.pid, syscall.SIGKILL) // it has stopped reading, and would act on an old order
	}
}

// forget notes that a child has been reaped.
func (w *watcher) forget(pid int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if pid == w.pid {
		_ = syscall.Close(w.pipe)
		w.pid = 0
	}
}

// dismiss ends the watcher for good. It kills nothing once this has returned.
func (w *watcher) dismiss() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pid != 0 {
		_ = syscall.Kill(w.pid, syscall.SIGKILL)
	}
	w.isDismissed = true
}

// collect waits for a dismissed watcher. In a container, nobody else might.
func (w *watcher) collect() {
	if pid := w.processID(); pid != 0 {
		collect(pid)
		w.forget(pid)
	}
}
