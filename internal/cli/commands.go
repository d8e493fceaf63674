package cli

import "slices"

// Command is a subcommand, or the main job if it has no name.
type Command struct {
	Name     string
	Summary  string
	Synopsis []string
	Examples []Example

	options  []string // beyond those that every command, or every connection, takes
	operands int
	isLocal  bool // it needs no server
}

// Example is a command line and what it is for.
type Example struct{ Purpose, Line string }

// Commands lists the main job, and then the subcommands.
var Commands = []Command{
	{
		Summary:  "Run a command under a lock in Redis, and never let it outlive the lock.",
		Synopsis: []string{"--key NAME [options] -- COMMAND [ARG...]", "--key NAME [options] -c 'COMMAND LINE'"},
		Examples: []Example{
			{"Run unless someone else is running it", "--key backup -- ./backup.sh"},
			{"Queue behind other deploys", "--key deploy --wait 10m -m 'release 1.4' -- ./deploy.sh"},
			{"The same crontab line on every host; one runs it", "--key report --once-per 1h -- ./report.sh"},
			{"Try it with no server", "--local /tmp --key demo -- echo hello"},
		},
		options: []string{
			"key", "ttl", "wait", "conflict-exit-code", "message", "once-per", "retry-failed", "slots", "shared", "token",
			"command", "max-runtime", "kill-after", "wait-all", "on-loss", "local", "version",
		},
	},
	{
		Name:     "status",
		Summary:  "Show who holds a lock, who waits, and how the last run ended.",
		Synopsis: []string{"status --key NAME [--json] [--max-age D]"},
		Examples: []Example{{"Alert unless the backup succeeded within 26 hours", "status --key backup --max-age 26h"}},
		options:  []string{"key", "json", "max-age"},
	},
	{
		Name:     "list",
		Summary:  "List the locks that are held or have a history.",
		Synopsis: []string{"list [PATTERN] [--json]"},
		Examples: []Example{{"Only those that match a Redis glob", "list 'deploy:*'"}},
		options:  []string{"json"},
		operands: 1,
	},
	{
		Name:     "acquire",
		Summary:  "Take a lock that outlasts this process, and print its token.",
		Synopsis: []string{"acquire --key NAME --for D|forever [--token T] [--wait D] [--slots N] [-m TEXT] [--format F]"},
		Examples: []Example{{"Freeze deploys", "acquire --key deploy --for 3d -m 'release freeze'"}},
		options:  []string{"key", "for", "token", "wait", "slots", "message", "format", "conflict-exit-code"},
	},
	{
		Name:     "release",
		Summary:  "Free a lock. A running job is stopped first.",
		Synopsis: []string{"release --key NAME (--token T | --force)"},
		Examples: []Example{{"Stop a stuck deploy", "release --key deploy --force"}},
		options:  []string{"key", "token", "force"},
	},
	{
		Name:     "doctor",
		Summary:  "Check that the server suits a lock, and say what to change.",
		Synopsis: []string{"doctor [--key NAME] [--ttl D] [--json]"},
		Examples: []Example{{"Check the permissions for one key too", "doctor --key deploy"}},
		options:  []string{"key", "ttl", "json"},
	},
	{
		Name:     "completion",
		Summary:  "Print a completion script.",
		Synopsis: []string{"completion bash|zsh|fish"},
		Examples: []Example{{"Install it for fish", "completion fish > ~/.config/fish/completions/redlock-run.fish"}},
		operands: 1,
		isLocal:  true,
	},
}

// Options returns the options that the command takes.
func (c Command) Options() []Option {
	return slices.DeleteFunc(slices.Clone(Options), func(o Option) bool { return !c.takes(o) })
}

func (c Command) takes(o Option) bool {
	switch {
	case slices.Contains(c.options, o.Name) || o.Name == "help":
		return true
	case c.isLocal || o.Name == "local":
		return false
	}
	return o.Group == connection || o.Name == "quiet" || o.Name == "verbose" || o.Name == "log-format"
}
