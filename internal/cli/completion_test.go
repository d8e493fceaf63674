package cli_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// tabCases give the words typed before TAB, and what it adds.
var tabCases = []struct{ typed, added string }{
	{"sta", "tus"},
	{"--redis host:6379 doc", "tor"},
	{"completion z", "sh"},
	{"--once", "-per"},
	{"--key k --max-", "runtime"},
	{"status --max-", "age"},
	{"-q status --key k --max-", "age"},
	{"--key status --max-", "runtime"},
	{"--key=status --max-", "runtime"},
	{"--key db:status --max-", "runtime"},
	{"status --retry", ""},
	{"status doc", ""},
	{"--key sta", ""},
	{"--key note", ""},
	{"--on-loss c", "ontinue"},
	{"--on-loss=c", "ontinue"},
	{"acquire --format e", "nv"},
	{"--config note", "s.txt"},
	{"--config=note", "s.txt"},
	{"--local . --key k -- tripw", "ire"},
	{"--local . --key k -- ./bin/tripw", "ire"},
	{"--local . --key k -- tripwire note", "s.txt"},
	{"--local . --key k -- tripwire --once", ""},
	{"--local . --key k -- tripwire --on-loss cont", ""},
	{"--local . --key k -c tripwire --once", "-per"},
}

func TestTabCompletesInBash(t *testing.T) {
	expectCompletion(t, `report() { echo "$READLINE_LINE" >&3; READLINE_LINE=; }; bind -x '"%": report'; source script.bash`, "bash", "--norc")
}

// expectCompletion checks that TAB completes each case, and never runs a job. The set-up
// loads the script, and makes the % key report the line being edited on descriptor 3, and clear it.
func expectCompletion(t *testing.T, setUp string, shell ...string) {
	t.Parallel()
	home := completionHome(t, testkit.BuildUnderTest(t), shell[0])
	editor := startLineEditor(t, home, shell, setUp)
	for _, c := range tabCases {
		typed := "redlock-run " + c.typed
		got := strings.TrimSuffix(editor.send(typed+"\t%"), "=") // zsh's way to ask for a value
		if want := typed + c.added; got != want {
			t.Errorf("TAB made %q of %q, want %q", got, typed, want)
		}
	}
	if ran, err := os.ReadFile(filepath.Join(home, "ran")); err == nil {
		t.Errorf("TAB ran:\n%s", ran)
	}
}

// completionHome holds the shell's script, a file to complete, and stand-ins for
// redlock-run and a job that record any call.
func completionHome(t *testing.T, binary, shell string) string {
	t.Helper()
	home := t.TempDir()
	script := testkit.Start(t, exec.Command(binary, "completion", shell)).ExpectExit(0).Stdout.All()
	const tripwire = "#!/bin/sh\necho \"$0 $*\" >> ~/ran\n"
	// Finding this directory, fish does not start to index every man page.
	testkit.Must(t, os.MkdirAll(filepath.Join(home, ".local/share/fish/generated_completions"), 0o700))
	testkit.Must(t, os.Mkdir(filepath.Join(home, "bin"), 0o700))
	for name, text := range map[string]string{
		"script." + shell: script, "notes.txt": "", "bin/redlock-run": tripwire, "bin/tripwire": tripwire,
	} {
		testkit.Must(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o700))
	}
	return home
}

// lineEditor is an interactive shell on a terminal.
type lineEditor struct {
	t        *testing.T
	terminal *testkit.Terminal
	reports  *bufio.Reader
}

func startLineEditor(t *testing.T, home string, command []string, setUp string) *lineEditor {
	t.Helper()
	reports, reporter, err := os.Pipe()
	testkit.Must(t, err)
	defer reporter.Close()
	t.Cleanup(func() { _ = reports.Close() })
	testkit.Must(t, reports.SetReadDeadline(time.Now().Add(testkit.Timeout)))

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = home
	cmd.Env = []string{"HOME=" + home, "TERM=dumb", "INPUTRC=/dev/null", "PATH=" + home + "/bin:/usr/bin:/bin"}
	cmd.ExtraFiles = []*os.File{reporter}
	e := &lineEditor{t, testkit.StartOnTerminal(t, cmd, 50, 200), bufio.NewReader(reports)}
	e.send(setUp + "; echo ready >&3\n")
	return e
}

// send types keys, and returns the shell's next report.
func (e *lineEditor) send(keys string) string {
	e.t.Helper()
	e.terminal.Press(keys)
	line, err := e.reports.ReadString('\n')
	if err != nil {
		e.t.Fatalf("no report after %q: %v\n%s", keys, err, e.terminal.Screen)
	}
	return strings.TrimSpace(line)
}
