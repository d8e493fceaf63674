//go:build !linux || portable

package proc

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
)

const watcherName = "redlock-run: watcher"

// guard is a dead man's switch in a second process: this program again, reading
// orders from a pipe. It kills the job when the pipe closes or the deadline passes.
type guard struct {
	pipe  *os.File
	order order
}

// order replaces the one before it. With no target, there is nothing to kill.
type order struct {
	target   int
	deadline clock.Instant
}

func newGuard() (*guard, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	orders, pipe, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer orders.Close()
	// Its own session keeps it clear of whatever stops or kills our group.
	attr := &syscall.ProcAttr{Files: []uintptr{orders.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true}}
	if _, err := syscall.ForkExec(self, []string{watcherName}, attr); err != nil {
		return nil, err
	}
	return &guard{pipe: pipe, order: order{deadline: clock.Never}}, nil
}

func coverStart(*syscall.SysProcAttr) {}

func (g *guard) cover(targets []int) { g.send(order{targets[0], g.order.deadline}) }

func (g *guard) setDeadline(deadline clock.Instant) { g.send(order{g.order.target, deadline}) }

func (g *guard) disarm() {
	g.send(order{deadline: clock.Never})
	_ = g.pipe.Close()
}

func (g *guard) send(next order) {
	if next != g.order {
		g.order = next
		_, _ = fmt.Fprintln(g.pipe, next.target, int64(next.deadline)) // fails only if the watcher was killed
	}
}

// ServeAsWatcher does the watcher's work, if this process was started as one.
func ServeAsWatcher() bool {
	if len(os.Args) != 1 || os.Args[0] != watcherName {
		return false
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	wrapper := os.Getppid()
	orders := make(chan order)
	go readOrders(orders)

	current, isWrapperAlive := order{deadline: clock.Never}, true
	for isWrapperAlive && !current.deadline.Passed() {
		select {
		case next, ok := <-orders:
			if isWrapperAlive = ok; ok {
				current = next
			}
		case <-time.After(clock.Step(current.deadline)):
		}
	}
	if current.target != 0 {
		_ = syscall.Kill(current.target, syscall.SIGKILL)
	}
	if isWrapperAlive && os.Getppid() == wrapper {
		_ = syscall.Kill(wrapper, syscall.SIGKILL) // thawed, it could still start the job
	}
	return true
}

func readOrders(orders chan<- order) {
	defer close(orders)
	for input := bufio.NewReader(os.Stdin); ; {
		var next order
		if _, err := fmt.Fscanln(input, &next.target, &next.deadline); err != nil {
			return
		}
		orders <- next
	}
}
