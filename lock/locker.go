// Package lock provides leased locks in Redis: exclusive, shared or slotted,
// with a fair queue, fencing numbers and a once-per-period rule, on one server
// (alone, under Sentinel or in a Cluster) or on a Redlock quorum.
//
// A lease cannot stop its holder. The holder must stop working when
// [Lease.Lost] is closed, and a paused process learns that too late; a resource
// that must never see two writers has to check [Lease.Fence]. A server that
// loses its data while cut off from a holder may admit another one.
//
// The package starts no processes and prints nothing. go-redis logs failed
// dials by itself; see redis.SetLogger.
package lock

import (
	"fmt"

	"github.com/redlock-run/redlock-run/internal/conn"
)

type (
	// Config names the servers and the credentials. Its URLs field takes the
	// forms listed in docs/redis.md; several URLs make a quorum.
	Config = conn.Config
	// Secret is a password (Value) or the path of a file that holds one (File).
	Secret = conn.Secret
	// TLS holds the paths of PEM files (CA, Cert, Key) and a ServerName.
	TLS = conn.TLS
)

// Locker takes and inspects locks. It is safe for concurrent use.
type Locker struct {
	servers []*conn.Server
}

// Open checks config. Connections are made when they are first needed.
func Open(config Config) (*Locker, error) {
	servers, err := conn.Open(config)
	if err != nil {
		return nil, invalid{err}
	}
	return &Locker{servers: servers}, nil
}

// Close ends all connections. Release every lease first.
func (l *Locker) Close() {
	for _, server := range l.servers {
		server.Close()
	}
}

// invalid matches ErrInvalid without saying so in its text.
type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{ErrInvalid, e.error} }

func invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }
