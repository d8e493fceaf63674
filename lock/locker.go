// Package lock provides leased locks in Redis: exclusive, shared or slotted,
// with a fair queue, fencing numbers and one run per tick of a schedule, on one server
// (alone, under Sentinel or in a Cluster) or on a Redlock quorum.
//
// A lease cannot stop its holder. The holder must stop working when
// [Lease.Context] ends, and a paused process learns that too late; a resource
// that must never see two writers has to check [Grant.Fence]. A server that
// loses its data while cut off from a holder may admit another one.
//
// The package starts no processes and prints nothing. go-redis logs failed
// and cancelled dials by itself; see redis.SetLogger.
//
// docs/protocol.md explains the protocol, and the invariants that comments in
// the source cite as I1 to I10.
package lock

import (
	"fmt"
	"time"

	"github.com/redlock-run/redlock-run/internal/conn"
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

// DefaultTTL is the TTL of a [Request] that names none: [DefaultTTL], or under
// a Sentinel or Cluster URL enough to ride out a failover at their default settings.
func (l *Locker) DefaultTTL() time.Duration {
	if len(l.servers) > 1 {
		return DefaultTTL // the rest of the quorum covers a failover
	}
	switch l.servers[0].Topology() {
	case conn.Sentinel:
		return sentinelTTL
	case conn.Cluster:
		return clusterTTL
	default:
		return DefaultTTL
	}
}

// invalid matches ErrInvalid without saying so in its text.
type invalid struct{ error }

func (e invalid) Unwrap() []error { return []error{ErrInvalid, e.error} }

func invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }
