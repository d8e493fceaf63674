package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

const (
	// A queued job outlasts the exit of the wrapper before it, so that each hand-over stands alone.
	queuedJob = 5 * time.Millisecond
	// The last waiter has a little left to do after it is first counted.
	queueSettling = 100 * time.Millisecond
)

// A holder is a tool whose job runs until it is told to end.
type holder struct {
	*crowd
	fifo *os.File
}

// hold returns once the job is running. A FIFO tells it to end, since etcdctl passes on no stdin.
func (b *bench) hold(wrapper []string) holder {
	path := filepath.Join(b.t.TempDir(), "fifo")
	testkit.Must(b.t, syscall.Mkfifo(path, 0o600))
	h := holder{crowd: b.startCrowd(1, append(wrapper, "cat", path))}
	testkit.Eventually(b.t, wrapper[0]+" to start its job", func() bool {
		var err error
		h.fifo, err = os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0) // fails until there is a reader
		return err == nil
	})
	return h
}

func (h holder) release() {
	testkit.Must(h.t, h.fifo.Close())
	h.wait()
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakBytes returns the wrapper's peak resident memory so far. Its ru_maxrss
// would not do: that starts at the size of the process that forked it.
func (h holder) peakBytes() float64 {
	status := h.read(filepath.Join("/proc", strconv.Itoa(h.runs[0].Process.Pid), "status"))
	match := highWaterMark.FindStringSubmatch(status)
	if match == nil {
		h.t.Fatalf("%q ended while it held the lock\n%s", h.runs[0].Args, h.read(h.stderr.Name()))
	}
	return 1024 * h.number(match[1])
}

// A queue is a held lock and the crowd that waits for it.
type queue struct {
	key     string
	holder  holder
	waiters *crowd
}

func (b *bench) startQueue(tool tool, size int) queue {
	q := queue{key: newKey()}
	q.holder = b.hold(tool.command(q.key))
	q.waiters = b.startCrowd(size, tool.command(q.key, b.job(queuedJob)...))
	testkit.Eventually(b.t, string(tool.name)+"'s queue to form", func() bool { return tool.waiters(q.key) >= size })
	time.Sleep(queueSettling)
	return q
}

// drain lets the waiters through, and returns how long each hand-over between them took.
func (q queue) drain() []time.Duration {
	if q.waiters.printed() != "" {
		q.waiters.t.Fatalf("%q ran its job while the lock was held", q.waiters.runs[0].Args)
	}
	q.holder.release()
	q.waiters.wait()
	return gaps(q.waiters.spans(exclusive))
}

func (b *bench) number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	testkit.Must(b.t, err)
	return n
}
