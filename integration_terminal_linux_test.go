package main

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
	// The terminal echoes what is typed, so a test waits for text that only running it can produce.
	prompt = `sh -c 'echo "$((6*7))?"; read x %s; echo "got $x"'`
)

// console is an interactive bash on a real terminal, where $L runs a job under the lock.
type console struct {
	*client
	terminal *testkit.Terminal
	screen   *testkit.Output
}

func openConsole(t *testing.T) *console {
	user := onSharedServer(t)
	cmd := user.withEnv("PS1=[$?]$ ", "TERM=xterm", "HISTFILE=", "LESS=", "LC_ALL=C", "L="+user.binary+" --ttl 2s -k "+user.key+" --").
		command("bash", "--norc", "--noediting", "-i", "-b")
	terminal := testkit.StartOnTerminal(t, cmd, 24, 200)
	c := &console{client: user, terminal: terminal, screen: terminal.Screen}
	c.see("[0]$ ")
	return c
}

func (c *console) press(keys string) {
	c.Helper()
	c.terminal.Press(keys)
}

func (c *console) enter(line string, then ...string) {
	c.Helper()
	c.press(line + "\n")
	c.see(then...)
}

func (c *console) see(texts ...string) {
	c.Helper()
	for _, text := range texts {
		c.screen.Await(text)
	}
}

func (c *console) bashScript(text string) string { return "bash " + c.writeFile(text, 0o644) }

func TestPromptsWork(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"on stdin":             "$L " + fmt.Sprintf(prompt, ""),
		"on /dev/tty":          "$L " + fmt.Sprintf(prompt, "</dev/tty") + " </dev/null",
		"in a pipeline":        "$L " + fmt.Sprintf(prompt, "") + " | cat",
		"under a second lock":  `$L "$RUN" -k "$KEY-2" -- ` + fmt.Sprintf(prompt, ""),
		"under two, from /dev": `$L "$RUN" -k "$KEY-2" -- ` + fmt.Sprintf(prompt, "</dev/tty") + " </dev/null",
	} {
		t.Run(name, func(t *testing.T) {
			c := openConsole(t)
			c.enter(line, "42?")
			c.enter("yes", "got yes", "[0]$ ")

			// The script can read again only if the terminal was handed back.
			c.enter(c.bashScript(line+"\n"+fmt.Sprintf(prompt, "")), "42?")
			c.enter("one", "got one", "42?")
			c.enter("two", "got two", "[0]$ ")
		})
	}
}

func TestTerminalIsHandedBackHoweverTheJobEnds(t *testing.T) {
	c := openConsole(t)
	for _, job := range []string{`sh -c 'kill -9 $$'`, c.writeFile("#!/no/such/shell\n", 0o755), `sh -c 'exit 3'`} {
		c.enter(c.bashScript("$L "+job+"\n"+fmt.Sprintf(prompt, "")), "42?")
		c.enter("back", "got back", "[0]$ ")
	}
}

func TestNeighbourInAPipelineGetsTheTerminalBackAfterAPrompt(t *testing.T) {
	c := openConsole(t)
	c.enter(`$L sh -c 'echo "$((6*7))?" >&2; read x; echo; exec sleep 100' | { read; `+fmt.Sprintf(prompt, "</dev/tty")+`; }`, "42?")
	c.enter("first", "42?")
	c.enter("second", "got second")
	c.press(ctrlC)
	c.see("]$ ")
	c.expectFree()
}

func TestBackgroundJobLeavesTheTerminalAlone(t *testing.T) {
	c := openConsole(t)
	c.enter("$L "+fmt.Sprintf(prompt, "")+" &", "42?", "Stopped")
	c.enter("echo $((2*4))", "8")
	c.enter("fg", "read x")
	c.enter("late", "got late", "[0]$ ")
}

func TestJobThatCanNeverGetTheTerminalDoesNotKeepTheLock(t *testing.T) {
	c := openConsole(t)
	start := c.writeFile("", 0o644)
	c.enter(`( $L sh -c 'until [ -s `+start+` ]; do sleep 0.01; done; cat /dev/tty' & )`, "]$ ")
	c.enter("echo >"+start, "no shell is left")
	c.mustRun("--wait", "30", "--", "true")
}

func TestOneCtrlCArrivesOnce(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{"the job has the terminal": `$L "$PROBE" signals`, "we have it": `$L "$PROBE" signals | (trap '' INT; cat)`} {
		t.Run(name, func(t *testing.T) {
			c := openConsole(t)
			c.enter(line, "ready")
			c.press(ctrlC)
			c.see("signal 2.")
			awaitRenewals(t, sharedServer, c.key, ttl/4) // the wrapper has had its turn
			c.press("\x04")
			c.see("[0]$ ")
			equal(t, "interrupts", strings.Count(c.screen.String(), "signal 2."), 1)
		})
	}
}

func TestCtrlCEndsACallingLoop(t *testing.T) {
	c := openConsole(t)
	for _, redirect := range []string{"", "</dev/null"} {
		loop := `for i in 1 2; do $L sh -c 'echo round-$0; exec sleep 100' $i ` + redirect + `; done`
		for _, line := range []string{loop, c.bashScript(loop)} {
			c.enter(line, "round-1")
			c.press(ctrlC)
			c.see("[130]$ ")
			c.expectFree()
		}
	}
	equal(t, "second rounds", strings.Count(c.screen.String(), "round-2"), 0)
}

func TestCtrlCEndsACallingScriptThoughTheCleanUpIsSlow(t *testing.T) {
	c := openConsole(t)
	job := c.writeFile(`(trap '' TERM; exec setsid sh -c 'echo ready; exec sleep 100') & exec sleep 100`, 0o644)
	c.enter(c.bashScript(`"$RUN" -k "$KEY" --kill-after 2s -- sh `+job+"\nexit 3"), "ready")
	c.press(ctrlC)
	c.see("]$ ")
	contains(t, c.screen.String(), "[130]$ ")
}

func TestCtrlZAndFgWithinTheLease(t *testing.T) {
	t.Parallel()
	line := `"$RUN" -k "$KEY" -- ` + fmt.Sprintf(prompt, "")
	for _, name := range []string{"directly", "from a script", "in a pipeline"} {
		t.Run(name, func(t *testing.T) {
			c := openConsole(t)
			c.enter(map[string]string{"directly": line, "from a script": c.bashScript(line + "; true"), "in a pipeline": line + " | cat"}[name], "42?")
			for range 2 {
				c.press(ctrlZ)
				c.see("Stopped", "]$ ")
				c.expectBusy()
				c.enter("fg", "\n", "\n")
				c.awaitJobRunning()
			}
			c.enter("again", "got again", "[0]$ ")
		})
	}
}

// awaitJobRunning returns once the wrapper's command is no longer stopped.
func (c *console) awaitJobRunning() {
	wrapper := c.status().Holders[0].PID
	testkit.Eventually(c, "the job to continue", func() bool {
		return slices.ContainsFunc(childrenOf(wrapper), func(pid int) bool { return strings.Contains(procFile(pid, "stat"), "(sh) S ") })
	})
}

func TestFgAfterTheLeaseEndedNeverContinuesTheJob(t *testing.T) {
	c := openConsole(t)
	beats := c.writeFile("", 0o644)
	c.enter(`$L sh -c 'setsid "$PROBE" beat `+beats+` & wait'`, "ready")
	c.press(ctrlZ)
	c.see("Stopped")
	stopped := lastBeat(c.client, beats)
	rival := awaitJob(c.startProbe("--wait", "1m"))
	c.enter("fg", "lost", "[76]$ ")
	equal(t, "the last write", lastBeat(c.client, beats), stopped)
	rival.Finish()
}

func TestHangUpReachesTheWholeGroup(t *testing.T) {
	c := openConsole(t)
	c.enter("$L "+c.bashScript(withWorker)+" | cat", "ready")
	testkit.Must(t, syscall.Kill(c.status().Holders[0].PID, syscall.SIGHUP)) // as the shell does when its terminal goes
	c.see("signal 1.")
	testkit.Eventually(t, "the worker to get it", func() bool { return slices.Contains(c.readLines(c.log), "signal 1.") })
}

func TestWaiterShowsOneLiveLine(t *testing.T) {
	c := openConsole(t)
	holder, first := c.hold(), c.queue()
	c.enter(`"$RUN" -k "$KEY" --wait 1m -- expr 6 \* 7`, "\r\x1b[Kredlock-run: waiting (place 2)")
	first.Signal(syscall.SIGTERM)
	c.see("\r\x1b[Kredlock-run: waiting (place 1)")
	holder.Finish()
	c.see("\r\x1b[K42")
}

func TestSkipIsSaidOnATerminal(t *testing.T) {
	c := openConsole(t)
	c.mustRun("--once-per", "1h", "--", "true")
	c.enter(`"$RUN" -k "$KEY" --once-per 1h -- true`, "skipping", "next due", "[0]$ ")
}
