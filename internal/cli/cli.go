// Package cli is the command line: its options, subcommands and messages.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/lock"
	"github.com/redlock-run/redlock-run/runner"
	"github.com/redlock-run/redlock-run/signals"
)

// invocation is one run of the program.
type invocation struct {
	values
	log      *slog.Logger
	password lock.Secret
}

// Main does what args say, reports any failure, and returns how to exit.
func Main(args []string, version string) runner.Outcome {
	conn.Silence()
	signals.SurviveClosedStreams()
	line, err := parse(args)
	in := &invocation{values: values{commandLine: line, err: err}}
	in.log = in.newLogger()

	outcome, err := in.dispatch(version)
	if err == nil {
		return outcome
	}
	if errors.Is(err, syscall.EPIPE) && !errors.Is(err, lock.ErrUnavailable) { // as in `list | head`
		return runner.Killed(syscall.SIGPIPE)
	}
	f := classify(err)
	if f.code == exitDenied && in.password.HasOuterSpace() {
		f.hint = "the password begins or ends with white space, which counts as part of it"
	}
	in.log.Error(f.message)
	if f.hint != "" {
		in.log.Info("hint: " + f.hint)
	}
	return runner.Outcome{Code: f.code}
}

func (in *invocation) dispatch(version string) (runner.Outcome, error) {
	var err error
	switch name := in.command.Name; {
	case in.err != nil:
		err = in.err
	case in.has("help"):
		err = output(help(in.command))
	case in.has("version"):
		err = output("redlock-run " + versionOr(version) + "\n")
	case name == "":
		return in.run()
	case name == "acquire":
		return in.acquire()
	case name == "status":
		err = in.status()
	case name == "list":
		err = in.list()
	case name == "release":
		err = in.release()
	case name == "doctor":
		err = in.doctor()
	case name == "completion":
		err = in.completion()
	}
	return runner.Outcome{}, err
}

// open returns the locker, unless an option that has been read was bad.
func (in *invocation) open(s settings) (*lock.Locker, error) {
	if in.err != nil {
		return nil, in.err
	}
	locker, err := lock.Open(s.Config)
	if err != nil {
		return nil, err
	}
	if s.origin == "" {
		in.log.Warn("using " + defaultURL + ", which guards this host only; name a shared server with --redis or REDLOCK_REDIS")
	}
	in.log.Debug(s.provenance())
	in.password = s.Password
	return locker, nil
}

func versionOr(release string) string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		release = info.Main.Version
	}
	return strings.TrimPrefix(cmp.Or(release, "(devel)"), "v")
}

func output(text string) error {
	if _, err := os.Stdout.WriteString(text); err != nil {
		return fmt.Errorf("cannot print the result: %w", err)
	}
	return nil
}
