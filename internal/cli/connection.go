package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/lock"
)

const defaultURL = "redis://127.0.0.1:6379"

var defaultConfig = "/etc/redlock-run.conf"

// settingFlags may also be set in the environment or the config file. They have
// no EnvVars, with which urfave/cli would hide where a value came from.
var settingFlags = [...]struct{ name, variable, usage string }{
	{"password-file", "REDLOCK_PASSWORD_FILE", "Read the password from `FILE` for each new connection. REDLOCK_PASSWORD can hold the password itself."},
	{"sentinel-user", "REDLOCK_SENTINEL_USER", "Log in to Sentinels as `NAME`."},
	{"sentinel-password-file", "REDLOCK_SENTINEL_PASSWORD_FILE", "Read the Sentinels' password from `FILE`. REDLOCK_SENTINEL_PASSWORD can hold the password itself."},
	{"tls-ca", "REDLOCK_TLS_CA", "Trust the CA in `FILE`, and not the system's."},
	{"tls-cert", "REDLOCK_TLS_CERT", "Present the client certificate in `FILE`."},
	{"tls-key", "REDLOCK_TLS_KEY", "Read the client certificate's private key from `FILE`."},
	{"tls-server-name", "REDLOCK_TLS_SERVER_NAME", "Expect `NAME` in the server's certificate."},
	{"replicas", "REDLOCK_REPLICAS", "Start the job only once `N` replicas have the lock. The default is 1 if a replica is online, and otherwise 0."},
}

// connection is what the command line says about reaching Redis.
type connection struct {
	urls       repeated
	configFile string
	isInsecure bool
	values     [len(settingFlags)]string
}

func (c *connection) flags() []cli.Flag {
	flags := []cli.Flag{
		&cli.GenericFlag{
			Category: connectionOptions, Name: "redis", Aliases: []string{"r"}, Value: &c.urls, DefaultText: defaultURL,
			Usage: "The server's `URL`. It is host:port, redis[s]://, valkey[s]://, unix://, redis[s]+sentinel://H1,H2/MASTER " +
				"or redis[s]+cluster://H1,H2. Repeat it for a quorum of independent servers. Env: REDLOCK_REDIS.",
		},
		&cli.StringFlag{
			Category: connectionOptions, Name: "config", Destination: &c.configFile, DefaultText: defaultConfig,
			Usage: "Read settings from `FILE`, as lines such as REDLOCK_TTL=2m. A file that you name overrides the environment, " +
				"and the default file does not. Options override both. Env: REDLOCK_CONFIG.",
		},
		switchFlag(&c.isInsecure, &cli.BoolFlag{
			Category: connectionOptions, Name: "tls-insecure",
			Usage: "Accept any certificate, such as Heroku's self-signed ones. Env: REDLOCK_TLS_INSECURE.",
		}),
	}
	for i, s := range settingFlags {
		flags = append(flags, &cli.StringFlag{
			Category: connectionOptions, Name: s.name, Destination: &c.values[i], Usage: s.usage + " Env: " + s.variable + ".",
		})
	}
	return flags
}

// args returns the options that were given, and their values.
func (c *connection) args() (words []string) {
	for _, url := range c.urls {
		words = append(words, "--redis", url)
	}
	if c.configFile != "" {
		words = append(words, "--config", c.configFile)
	}
	if c.isInsecure {
		words = append(words, "--tls-insecure")
	}
	for i, value := range c.values {
		if value != "" {
			words = append(words, spell(settingFlags[i].name), value)
		}
	}
	return words
}

// open returns a locker, and the settings that it was made from.
func (in *invocation) open(c *connection) (*lock.Locker, settings, error) {
	s, err := c.settings()
	if err != nil {
		return nil, s, err
	}
	locker, err := lock.Open(s.Config)
	if err != nil {
		return nil, s, err
	}
	if s.origin == "" {
		in.log.Warn("using "+defaultURL+", which guards this host only; name a shared server with --redis or REDLOCK_REDIS",
			"event", "default_server", "url", defaultURL)
	}
	in.log.Debug(s.provenance(), "event", "settings", "server_named_in", s.origin, "config_file", s.file)
	in.password = s.Password
	return locker, s, nil
}

// line returns a command to paste. It repeats the connection options, so that it reaches the same server.
func (c *connection) line(command, key, option, value string) string {
	words := []string{program, command, "--key", shellQuote(key), option, shellQuote(value)}
	for _, word := range c.args() {
		words = append(words, shellQuote(conn.WithoutPassword(word)))
	}
	return strings.Join(words, " ")
}
