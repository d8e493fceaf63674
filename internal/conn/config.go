// Package conn turns URLs into connections that suit a lock: nothing is
// retried or logged behind the caller's back, and the caller can tell which
// server answered.
//
// It finds the primary under Sentinel and Cluster itself. go-redis's clients
// for those resend commands, send WAIT to the wrong node, and stall on one
// hung Sentinel.
package conn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Config says where the servers are and how to log in.
type Config struct {
	// URLs names one server, or the independent servers of a quorum. Each is
	// host:port, redis[s]://, valkey[s]://, unix://, redis[s]+sentinel:// or
	// redis[s]+cluster://; docs/redis.md has the details.
	URLs []string
	// Password serves each URL that has none of its own.
	Password Secret
	// SentinelUser and SentinelPassword are for the Sentinels themselves.
	SentinelUser     string
	SentinelPassword Secret
	// TLS applies to the URLs that ask for it, of which there must then be one.
	TLS TLS
}

// Open checks config, and returns its servers. It connects to none.
func Open(config Config) ([]*Server, error) {
	urls := config.URLs
	if len(urls) == 0 {
		return nil, errors.New("no Redis URL was given")
	}
	certificates := &certificates{TLS: config.TLS}
	if _, err := certificates.refresh(); err != nil {
		return nil, err
	}
	password, err := config.Password.read()
	if err != nil {
		return nil, err
	}
	if _, err := config.SentinelPassword.read(); err != nil {
		return nil, err
	}

	var servers []*Server
	for i, raw := range urls {
		e, err := parseURL(raw)
		if err == nil && e.username != "" && cmp.Or(e.password, password) == "" && !strings.Contains(raw, ":@") {
			err = errors.New("it has a user name but no password; a password alone is written redis://:PASSWORD@host")
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not usable: %w", urlName(i, len(urls)), err)
		}
		if slices.ContainsFunc(servers, func(s *Server) bool { return s.addrs[0] == e.addrs[0] && s.master == e.master }) {
			return nil, fmt.Errorf("%s: %w", e.addrs[0], ErrNamedTwice)
		}
		servers = append(servers, newServer(e, config, certificates))
	}
	if config.TLS != (TLS{}) && !slices.ContainsFunc(servers, func(s *Server) bool { return s.tls }) {
		return nil, errors.New("TLS settings were given, but the connection would be in the clear; use a rediss:// URL")
	}
	return servers, nil
}

func urlName(index, count int) string {
	if count == 1 {
		return "the Redis URL"
	}
	return fmt.Sprintf("Redis URL %d of %d", index+1, count)
}
