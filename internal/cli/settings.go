package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/redlock-run/redlock-run/internal/conn"
	"github.com/redlock-run/redlock-run/lock"
)

// settings is how to reach Redis.
type settings struct {
	lock.Config
	replicas *int
	origin   string // of the URLs; empty for the default
	file     string // the config file that was read, if any
}

// layer is one source of settings, by their names in the environment.
type layer struct {
	origin string
	values map[string]string
}

// layers are in order of precedence.
type layers []layer

func settingNames() []string {
	names := []string{"REDLOCK_PASSWORD", "REDLOCK_SENTINEL_PASSWORD"}
	for _, o := range Options {
		if o.Env != "" {
			names = append(names, o.Env)
		}
	}
	return names
}

func (v *values) settings() settings {
	flags, env := layer{"the command line", map[string]string{}}, layer{"the environment", map[string]string{}}
	for _, o := range Options {
		if o.Env != "" && v.has(o.Name) {
			flags.values[o.Env] = v.text(o.Name)
		}
	}
	for _, name := range settingNames() {
		if value, isSet := os.LookupEnv(name); isSet {
			env.values[name] = value
		}
	}
	var s settings
	file, err := readConfig(v.text("config"))
	if err == nil {
		s.file = file.origin
	} else if v.has("config") || !errors.Is(err, fs.ErrNotExist) {
		v.reject("%v", err)
	}
	all := layers{flags, env, file}

	s.URLs, s.TLS = []string{defaultURL}, all.tls()
	if i := slices.IndexFunc(all, layer.namesServer); i >= 0 {
		s.origin, s.URLs = all[i].origin, strings.Fields(all[i].values["REDLOCK_REDIS"])
		if v.has("redis") {
			s.URLs = v.flags["redis"]
		} else if len(s.URLs) == 0 {
			v.reject("REDLOCK_REDIS is empty in %s", s.origin)
		}
		if !slices.ContainsFunc(s.URLs, conn.UsesTLS) {
			s.TLS = all[:i+1].tls() // those further down belong to the URL that was overridden
		}
	}
	s.Password, s.SentinelPassword = all.secret("REDLOCK_PASSWORD"), all.secret("REDLOCK_SENTINEL_PASSWORD")
	if text := all.get("REDLOCK_REPLICAS"); text != "" {
		s.replicas = new(v.integerFrom("--replicas", text, 0, 64))
	}
	return s
}

func (l layer) namesServer() bool {
	_, isSet := l.values["REDLOCK_REDIS"]
	return isSet
}

func (ls layers) get(name string) string {
	for _, l := range ls {
		if value := l.values[name]; value != "" {
			return value
		}
	}
	return ""
}

func (ls layers) secret(name string) lock.Secret {
	for _, l := range ls {
		if secret := (lock.Secret{Value: l.values[name], File: l.values[name+"_FILE"]}); secret != (lock.Secret{}) {
			return secret
		}
	}
	return lock.Secret{}
}

func (ls layers) tls() lock.TLS {
	return lock.TLS{
		CA: ls.get("REDLOCK_TLS_CA"), Cert: ls.get("REDLOCK_TLS_CERT"), Key: ls.get("REDLOCK_TLS_KEY"),
		ServerName: ls.get("REDLOCK_TLS_SERVER_NAME"),
	}
}

// provenance says which settings were chosen, and why.
func (s settings) provenance() string {
	origin := "no server was named, so the default applies"
	if s.origin != "" {
		origin = "the server is named in " + s.origin
	}
	if s.file == "" {
		return fmt.Sprintf("%s; there is no %s", origin, defaultConfig)
	}
	return fmt.Sprintf("%s; the config file is %s", origin, s.file)
}
