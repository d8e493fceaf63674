package cli

import (
	"flag"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// commandLine is what was typed, taken apart but not yet understood.
type commandLine struct {
	command  Command
	flags    map[string][]string
	operands []string
	job      []string // the words after "--"
	hasJob   bool
}

// collector gathers an option's values as text. urfave/cli's own types echo a
// bad value, split on commas and read 010 as 8.
type collector struct {
	option *Option
	flags  map[string][]string
}

func (c collector) String() string   { return "" }
func (c collector) IsBoolFlag() bool { return c.option.Arg == "" }

func (c collector) Set(value string) error {
	if c.IsBoolFlag() {
		if isOn, err := strconv.ParseBool(value); err != nil || !isOn {
			delete(c.flags, c.option.Name)
			return err
		}
	}
	c.flags[c.option.Name] = append(c.flags[c.option.Name], value)
	return nil
}

func parse(args []string) (*commandLine, error) {
	line := &commandLine{command: Commands[0], flags: map[string][]string{}}
	// The job's words are never ours, not even "status" or "--help".
	if end := slices.Index(args, "--"); end >= 0 {
		args, line.job, line.hasJob = args[:end], args[end+1:], true
	}

	set, err := newFlagSet(line.flags)
	if err != nil {
		return line, err
	}
	// Parsing stops at each word that is no option, and options may follow it.
	for {
		if err := set.Parse(args); err != nil {
			return line, flagFailure(err)
		}
		words := cli.NewContext(nil, set, nil).Args()
		if !words.Present() {
			return line, line.check()
		}
		if err := line.addWord(words.First()); err != nil {
			return line, err
		}
		args = words.Tail()
	}
}

// newFlagSet applies urfave/cli's flags itself. App.Run would link text/template,
// whose reflection keeps every method of go-redis and doubles the binary.
func newFlagSet(values map[string][]string) (*flag.FlagSet, error) {
	set := flag.NewFlagSet("redlock-run", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for i := range Options {
		o := &Options[i]
		definition := cli.GenericFlag{Name: o.Name, Value: collector{o, values}}
		if o.Short != "" {
			definition.Aliases = []string{o.Short}
		}
		if err := definition.Apply(set); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// Spellings returns the option's forms, as they are typed.
func (o Option) Spellings() []string {
	if o.Short == "" {
		return []string{spell(o.Name)}
	}
	return []string{spell(o.Short), spell(o.Name)}
}

func spell(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func flagFailure(err error) *failure {
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		return failf(exitUsage, "unknown option %s", spell(name)).withHint("see redlock-run --help")
	}
	if name, ok := strings.CutPrefix(err.Error(), "flag needs an argument: -"); ok {
		return failf(exitUsage, "%s needs a value", spell(name))
	}
	return failf(exitUsage, "%v", err)
}

func (l *commandLine) addWord(word string) error {
	if err := l.checkValues(); err != nil {
		return err
	}
	if l.command.Name != "" {
		if l.operands = append(l.operands, word); len(l.operands) > l.command.operands {
			return failf(exitUsage, "unexpected argument %q", word).withHint("redlock-run " + l.command.Synopsis[0])
		}
		return nil
	}
	if word == "help" {
		l.flags["help"] = []string{"true"}
		return nil
	}
	if i := slices.IndexFunc(Commands, func(c Command) bool { return c.Name == word }); i > 0 {
		l.command = Commands[i]
		return nil
	}
	return failf(exitUsage, "%q is neither an option nor a subcommand", word).
		withHint("a command goes after --, as in: redlock-run --key NAME -- " + shellQuote(word))
}

// checkValues catches an empty, unquoted variable, which makes an option swallow the next one.
func (l *commandLine) checkValues() error {
	for _, o := range Options {
		for _, value := range l.flags[o.Name] {
			isOption := func(other Option) bool { return slices.Contains(other.Spellings(), value) }
			if strings.HasPrefix(value, "-") && slices.ContainsFunc(Options, isOption) {
				return failf(exitUsage, "--%s needs a value, but is followed by %s", o.Name, value)
			}
			if value == "" && o.Name != "message" {
				return failf(exitUsage, "--%s is empty", o.Name)
			}
		}
	}
	return nil
}

func (l *commandLine) check() error {
	for _, o := range Options {
		if !l.has(o.Name) || l.command.takes(o) {
			continue
		}
		if l.command.Name == "" {
			return failf(exitUsage, "--%s belongs to a subcommand", o.Name).withHint("see redlock-run --help")
		}
		return failf(exitUsage, "%s does not take --%s", l.command.Name, o.Name).withHint("redlock-run " + l.command.Synopsis[0])
	}
	if l.hasJob && l.command.Name != "" {
		return failf(exitUsage, "%s runs no command", l.command.Name).withHint("redlock-run " + l.command.Synopsis[0])
	}
	if len(l.flags["key"]) > 1 {
		return failf(exitUsage, "--key was given twice").withHint("for two locks, nest one redlock-run in another")
	}
	return l.checkValues()
}

func (l *commandLine) has(name string) bool { return len(l.flags[name]) > 0 }
