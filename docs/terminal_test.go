package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// transcript replays the console blocks of a page. Each command gets a terminal
// of its own, which must come to show what the page does.
type transcript struct {
	*host
	steps []string // a command, a line break, and its output
}

var prompt = regexp.MustCompile(`(?m)^\w+@[\w-]+\$ `)

func newTranscript(t *testing.T, binary, page string) *transcript {
	text, err := os.ReadFile(page)
	testkit.Must(t, err)
	s := &transcript{host: &host{t: t, dir: t.TempDir()}}
	s.env = testkit.Env("PATH="+s.dir+":"+os.Getenv("PATH"), "REDLOCK_CONFIG="+s.dir+"/redlock-run.conf", "TERM=xterm")
	s.write("redlock-run.conf", "REDLOCK_REDIS="+testkit.StartServer(t, "appendonly yes").Addr)
	s.program("redlock-run", `exec '`+binary+`' "$@"`)
	for _, block := range s.find("(?s)```console\n(.*?)```", string(text)) {
		s.steps = append(s.steps, prompt.Split(block, -1)[1:]...)
	}
	t.Cleanup(func() {
		if !t.Failed() && len(s.steps) > 0 {
			t.Errorf("these commands of %s were not run: %q", page, s.steps)
		}
	})
	return s
}

// terminal is a command at a terminal.
type terminal struct{ *testkit.Terminal }

func (s *transcript) open(line string) terminal {
	s.t.Helper()
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = s.dir, s.env
	term := terminal{testkit.StartOnTerminal(s.t, cmd, 0, 0)}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("$ %s\n%s", line, term.Screen)
		}
	})
	return term
}

// finish types Ctrl-D, which ends a job that reads its input.
func (term terminal) finish() {
	term.Press("\x04")
	term.ExpectExit(0)
}

func (s *transcript) next() (line, output string) {
	s.t.Helper()
	if len(s.steps) == 0 {
		s.t.Fatal("the page has no more commands")
	}
	line, output, _ = strings.Cut(s.steps[0], "\n")
	s.steps = s.steps[1:]
	return line, output
}

// begin starts the next command, and leaves it running once it has printed what the page shows.
func (s *transcript) begin() terminal {
	s.t.Helper()
	line, want := s.next()
	term := s.open(line)
	testkit.Eventually(s.t, line+" to print\n"+want, func() bool { return generalise(term.Screen.String()) == generalise(want) })
	return term
}

// run expects the next command to end, having printed what the page shows.
func (s *transcript) run(code int) {
	s.t.Helper()
	line, want := s.next()
	term := s.open(line)
	if generalise(term.Screen.All()) != generalise(want) {
		s.t.Fatalf("%s did not print\n%s", line, want)
	}
	term.ExpectExit(code)
}

// variables are what differs from run to run, in the order in which they are replaced.
var variables = [][2]string{
	{`.*\r\x1b\[K|\r`, ""}, // a line that was erased
	{`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`, "ID"},
	{`\d{4}-\d\d-\d\dT[\d:]{8}(Z|[+-][\d:]{5})`, "TIME"},
	{`\b\d{16}\b`, "FENCE"},
	{`\S*/redlock-run.conf`, "CONFIG"},
	{`pid \d+`, "PID"},
	{`[\w.-]+@[\w.-]+`, "WHO"},
	{` on \S+ after `, " on HOST after "},
	{`[\d.]+:\d+`, "ADDRESS"},
	{`(redis|valkey) [\d.]+`, "VERSION"},
	{`\b([\d.]+(µs|ms|[smhd]))+\b`, "DURATION"},
	{`(\S) +`, "$1 "}, // the widths of columns
}

func generalise(text string) string {
	for _, v := range variables {
		text = regexp.MustCompile(v[0]).ReplaceAllString(text, v[1])
	}
	return strings.TrimSuffix(text, "\n")
}

// afternoonZone is one in which it is now about 14:00, so that no test meets a tick at 02:00.
func afternoonZone() string {
	west := (time.Now().UTC().Hour()-14+36)%24 - 12
	return fmt.Sprintf("Etc/GMT%+d", west)
}
