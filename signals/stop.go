package signals

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Stop stops this process as sig would have, along with the rest of its process
// group if withPeers, and returns once it has been continued. It returns false
// if it saw no sign of having stopped.
func Stop(sig syscall.Signal, withPeers bool) bool {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)

	target := os.Getpid()
	if withPeers {
		target = 0
	}
	sig, restore := stopSignal(sig)
	defer restore()
	_ = syscall.Kill(target, sig)

	// The kernel stops no group that has no shell to continue it, and says nothing.
	for range 2 { // the first wait may have run out while we were stopped
		select {
		case <-continued:
			return true
		case <-time.After(50 * time.Millisecond):
		}
	}
	return false
}

// ContinuePeers wakes the rest of our process group.
func ContinuePeers() { _ = syscall.Kill(0, syscall.SIGCONT) }
