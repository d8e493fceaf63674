package testkit

import (
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A shell starts a background command with INT ignored, as nohup does with HUP, and
// children inherit that. A signal that we catch and drop reaches them as usual.
func init() {
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// Run runs a command that must succeed, and returns its stdout and stderr together.
func Run(t T, what string, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", what, err, output)
	}
	return string(output)
}

// Process is a running program whose output can be waited for.
type Process struct {
	Stdin          io.WriteCloser
	Stdout, Stderr *Output

	t      T
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs cmd in a session of its own, and kills it at clean-up. Streams that
// cmd does not set go to the Process.
func Start(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, Stdout: newOutput(t), Stderr: newOutput(t), exited: make(chan struct{})}
	if cmd.Env == nil {
		cmd.Env = Env()
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	dieWithUs(cmd.SysProcAttr)

	// Files, so that Wait does not also wait for whoever inherits them.
	if cmd.Stdin == nil {
		r, w, err := os.Pipe()
		Must(t, err)
		defer r.Close()
		cmd.Stdin, p.Stdin = r, w
		t.Cleanup(func() { _ = w.Close() })
	}
	for stream, output := range map[*io.Writer]*Output{&cmd.Stdout: p.Stdout, &cmd.Stderr: p.Stderr} {
		if *stream != nil {
			close(output.ended)
			continue
		}
		r, w, err := os.Pipe()
		Must(t, err)
		defer w.Close()
		*stream = w
		go output.drain(r)
	}

	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Status tells
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill ends the process and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// IsRunning reports whether the process has not ended.
func (p *Process) IsRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// AwaitReady returns once isReady holds, and fails with the output if the process ends first.
func (p *Process) AwaitReady(name string, isReady func() bool) {
	p.t.Helper()
	Eventually(p.t, name+" to be ready", func() bool {
		if !p.IsRunning() {
			p.t.Fatalf("%s ended:\n%s%s", name, p.Stdout.All(), p.Stderr.All())
		}
		return isReady()
	})
}

// Status waits for the process to end.
func (p *Process) Status() syscall.WaitStatus {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("%v did not end\nstdout: %s\nstderr: %s", p.cmd.Args, p.Stdout, p.Stderr)
	}
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status
}

// Wait returns the exit code as a shell would.
func (p *Process) Wait() int {
	p.t.Helper()
	status := p.Status()
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// ExpectExit waits for the process to end with the code.
func (p *Process) ExpectExit(code int) *Process {
	p.t.Helper()
	if got := p.Wait(); got != code {
		p.t.Fatalf("%q exited %d, want %d\nstdout: %s\nstderr: %s", p.cmd.Args[1:], got, code, p.Stdout, p.Stderr)
	}
	return p
}

// Finish closes stdin, which ends a probe that is holding on, and expects success.
func (p *Process) Finish() *Process {
	p.t.Helper()
	_ = p.Stdin.Close()
	return p.ExpectExit(0)
}

// Await returns the rest of the next line of stdout that contains text.
func (p *Process) Await(text string) string {
	p.t.Helper()
	rest, ok := p.Stdout.next(text, true)
	if !ok {
		p.t.Fatalf("%q never printed %q\nstdout: %s\nstderr: %s", p.cmd.Args[1:], text, p.Stdout, p.Stderr)
	}
	return rest
}

// Output collects a stream.
type Output struct {
	t       T
	changed chan struct{}
	ended   chan struct{}

	mu   sync.Mutex
	text strings.Builder
	seen int
}

func newOutput(t T) *Output {
	return &Output{t: t, changed: make(chan struct{}, 1), ended: make(chan struct{})}
}

// drain collects r until it ends.
func (o *Output) drain(r io.ReadCloser) {
	defer close(o.ended)
	defer r.Close()
	for buffer := make([]byte, 4096); ; {
		n, err := r.Read(buffer)
		o.mu.Lock()
		o.text.Write(buffer[:n])
		o.mu.Unlock()
		select {
		case o.changed <- struct{}{}:
		default:
		}
		if err != nil {
			return
		}
	}
}

// String returns what has come so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// All waits until every writer has closed the stream, and returns all of it.
func (o *Output) All() string {
	o.t.Helper()
	select {
	case <-o.ended:
	case <-time.After(Timeout):
		o.t.Fatalf("some process keeps the stream open: %s", o)
	}
	return o.String()
}

// Await waits for text, after whatever was waited for before.
func (o *Output) Await(text string) {
	o.t.Helper()
	if _, ok := o.next(text, false); !ok {
		o.t.Fatalf("never saw %q in:\n%s", text, o)
	}
}

func (o *Output) next(text string, wholeLine bool) (string, bool) {
	timeout := time.After(Timeout)
	for isLastLook := false; ; {
		all := o.String()
		_, after, isFound := strings.Cut(all[o.seen:], text)
		rest, _, isWhole := strings.Cut(after, "\n")
		if isFound && (isWhole || !wholeLine) {
			o.seen = len(all) - len(after)
			return strings.TrimSpace(rest), true
		}
		if isLastLook {
			return "", false
		}
		select {
		case <-o.changed:
		case <-o.ended:
			isLastLook = true
		case <-timeout:
			isLastLook = true
		}
	}
}
