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
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redlock-run/redlock-run/internal/textfile"
)

// Config says where the servers are and how to log in.
type Config struct {
	// URLs names one server, or the independent servers of a quorum.
	URLs []string
	// Password serves each URL that has none of its own.
	Password         Secret
	SentinelPassword Secret
	TLS              TLS
}

// Secret is a password, or a file that is read again for each new connection.
type Secret struct {
	Value string
	File  string
}

// TLS holds the paths of PEM files, and the name to expect in a certificate.
type TLS struct {
	CA, Cert, Key string
	ServerName    string
}

// Open checks a configuration and returns its servers. It connects to none.
func Open(config Config) ([]*Server, error) {
	if len(config.URLs) == 0 {
		return nil, errors.New("no Redis URL was given")
	}
	tlsConfig, err := config.TLS.load()
	if err != nil {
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
	for i, raw := range config.URLs {
		e, err := parseURL(raw)
		if err == nil && e.username != "" && cmp.Or(e.password, password) == "" && !strings.Contains(raw, ":@") {
			err = errors.New("it has a user name but no password; a password alone is written redis://:PASSWORD@host")
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not usable: %w", urlName(i, len(config.URLs)), err)
		}
		if slices.ContainsFunc(servers, func(s *Server) bool { return s.addrs[0] == e.addrs[0] && s.master == e.master }) {
			return nil, fmt.Errorf("%s: %w", e.addrs[0], ErrNamedTwice)
		}
		servers = append(servers, newServer(e, config, tlsConfig))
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

func (s Secret) read() (string, error) {
	if s.File == "" {
		return s.Value, nil
	}
	text, err := textfile.Read(s.File)
	if err != nil {
		return "", fmt.Errorf("cannot read the password file: %w", err)
	}
	password := strings.TrimRight(text, "\r\n")
	if password == "" {
		return "", fmt.Errorf("the password file %s is empty", s.File)
	}
	return password, nil
}

// HasOuterSpace reports whether the password begins or ends with white space,
// which is legal, but more often a slip.
func (s Secret) HasOuterSpace() bool {
	password, _ := s.read()
	return password != strings.TrimSpace(password)
}

func (t TLS) load() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, errors.New("a client certificate and its key go together, but only one was given")
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("cannot load the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
