package cli

import "slices"

// Option is one flag. The parser, --help, the man page, the reference and the
// completions are all made from these definitions.
type Option struct {
	Name, Short string
	Arg         string // names the value; a switch has none
	Group       string
	Usage       string
	Default     string
	Env         string // also its name in the config file
	Choices     []string
}

// Options lists every option, in the order of --help.
var Options = []Option{
	{Group: "Lock", Name: "key", Short: "k", Arg: "NAME", Usage: "The lock, and the Redis key itself: 1 to 512 bytes."},
	{Group: "Lock", Name: "ttl", Arg: "D", Default: "30s", Usage: "Lease length, 100ms to 24h. A crashed holder blocks others this long, and a job rides out an outage of a third of it. It does not limit the job."},
	{Group: "Lock", Name: "wait", Short: "w", Arg: "D|forever", Default: "0", Usage: "Queue for a busy lock, and wait out an outage."},
	{Group: "Lock", Name: "conflict-exit-code", Short: "E", Arg: "N", Default: "75", Usage: "Exit status when busy. With 0, busy is silent."},
	{Group: "Lock", Name: "message", Short: "m", Arg: "TEXT", Usage: "Shown to whoever finds the lock busy; at most 1 KiB."},
	{Group: "Lock", Name: "once-per", Arg: "D", Usage: "Run once per period across all hosts. Give the schedule's shortest gap."},
	{Group: "Lock", Name: "retry-failed", Usage: "With --once-per, give the period back if the job fails."},
	{Group: "Lock", Name: "slots", Arg: "N", Default: "1", Usage: "Let up to N holders in, at most 1024."},
	{Group: "Lock", Name: "shared", Short: "s", Usage: "Run beside other shared holders, never beside an exclusive one."},
	{Group: "Lock", Name: "token", Arg: "T", Usage: "The token of a lock taken by acquire, to run under, extend or release."},
	{Group: "Lock", Name: "for", Arg: "D|forever", Usage: "How long the lock lasts, from now."},
	{Group: "Lock", Name: "force", Usage: "Release whoever holds it, stopping a running job first."},

	{Group: "Job", Name: "command", Short: "c", Arg: "LINE", Usage: "Run LINE as sh -c would."},
	{Group: "Job", Name: "max-runtime", Arg: "D", Usage: "Stop a job that runs longer."},
	{Group: "Job", Name: "kill-after", Arg: "D", Default: "10s", Usage: "Time between TERM and KILL when stopping a job; less if the lease is ending."},
	{Group: "Job", Name: "wait-all", Usage: "Keep the lock until every descendant has exited."},
	{Group: "Job", Name: "on-loss", Arg: "kill|continue", Default: "kill", Choices: []string{"kill", "continue"}, Usage: "What becomes of the job if the lock is lost. With continue, it may run twice at once."},

	{Group: connection, Name: "redis", Short: "r", Arg: "URL", Default: defaultURL, Env: "REDLOCK_REDIS", Usage: "host:port, redis[s]://, valkey[s]://, unix://, redis[s]+sentinel://H1,H2/MASTER or redis[s]+cluster://H1,H2. Repeat it for a quorum of independent servers."},
	{Group: connection, Name: "local", Arg: "DIR", Usage: "Use no server: lock a file in DIR, for one host."},
	{Group: connection, Name: "config", Arg: "FILE", Default: defaultConfig, Usage: "REDLOCK_NAME=value lines. Flags beat the environment, which beats this file."},
	{Group: connection, Name: "password-file", Arg: "FILE", Env: "REDLOCK_PASSWORD_FILE", Usage: "Read again on each reconnect. Or set REDLOCK_PASSWORD."},
	{Group: connection, Name: "sentinel-password-file", Arg: "FILE", Env: "REDLOCK_SENTINEL_PASSWORD_FILE", Usage: "The same for Sentinels. Or set REDLOCK_SENTINEL_PASSWORD."},
	{Group: connection, Name: "tls-ca", Arg: "FILE", Env: "REDLOCK_TLS_CA", Usage: "Trust this CA, and not the system's."},
	{Group: connection, Name: "tls-cert", Arg: "FILE", Env: "REDLOCK_TLS_CERT", Usage: "A client certificate."},
	{Group: connection, Name: "tls-key", Arg: "FILE", Env: "REDLOCK_TLS_KEY", Usage: "Its private key."},
	{Group: connection, Name: "tls-server-name", Arg: "NAME", Env: "REDLOCK_TLS_SERVER_NAME", Usage: "The name to expect in the server's certificate."},
	{Group: connection, Name: "replicas", Arg: "N", Env: "REDLOCK_REPLICAS", Usage: "Replicas that must have the lock before the job starts. By default 1 if any is online."},

	{Group: "Output", Name: "json", Usage: "Print JSON."},
	{Group: "Output", Name: "format", Arg: "token|env|json", Default: "token", Choices: []string{"token", "env", "json"}, Usage: "What to print once the lock is taken."},
	{Group: "Output", Name: "max-age", Arg: "D", Usage: "Exit 1 unless a run succeeded this recently."},
	{Group: "Output", Name: "quiet", Short: "q", Usage: "Report errors only."},
	{Group: "Output", Name: "verbose", Short: "v", Usage: "Report every step."},
	{Group: "Output", Name: "log-format", Arg: "text|json", Default: "text", Choices: []string{"text", "json"}, Usage: "The form of messages, which all go to stderr."},
	{Group: "Output", Name: "help", Short: "h", Usage: "Show help."},
	{Group: "Output", Name: "version", Usage: "Show the version."},
}

const (
	connection    = "Connection"
	defaultURL    = "redis://127.0.0.1:6379"
	defaultConfig = "/etc/redlock-run.conf"
)

func optionNamed(name string) Option {
	return Options[slices.IndexFunc(Options, func(o Option) bool { return o.Name == name })]
}
