package conn

import (
	"context"
	"crypto/tls"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Server is what one URL names: a single Redis, or a group of them with one
// primary for each key.
type Server struct {
	endpoint
	login, sentinelLogin login
	certificates         *certificates

	mu      sync.Mutex
	clients map[string]*redis.Client
}

func newServer(e endpoint, config Config, certificates *certificates) *Server {
	secret := config.Password
	if e.password != "" {
		secret = Secret{Value: e.password}
	}
	return &Server{
		endpoint: e, login: login{e.username, secret}, sentinelLogin: login{config.SentinelUser, config.SentinelPassword},
		certificates: certificates, clients: map[string]*redis.Client{},
	}
}

// Silence stops go-redis from logging to stderr, for the whole process.
func Silence() { logging.Disable() }

// DB returns the number of the database.
func (s *Server) DB() int { return s.db }

// Topology returns the topology that the URL names.
func (s *Server) Topology() Topology { return s.topology }

// ConnectTimeout is how long a new connection may take to give its first answer.
func (s *Server) ConnectTimeout() time.Duration {
	if s.tls {
		return handshakeTimeout
	}
	return dialTimeout
}

// HasTLS reports whether a new connection needs a handshake.
func (s *Server) HasTLS() bool { return s.tls }

// Close ends all connections but those of routes.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.clients {
		_ = client.Close() // nothing is left to flush
	}
}

// Node returns the shared client of a data node.
func (s *Server) Node(addr string) *redis.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.clients[addr]; !ok {
		s.clients[addr] = s.newNodeClient(addr)
	}
	return s.clients[addr]
}

func (s *Server) newNodeClient(addr string) *redis.Client {
	client := s.newClient(addr, s.db, s.login, s.dialerFor(addr))
	client.AddHook(s.explainHangUps(addr))
	return client
}

func (s *Server) newWitnessClient(addr string) *redis.Client {
	if s.topology == Sentinel {
		return s.newClient(addr, 0, s.sentinelLogin, s.dialerFor(addr))
	}
	return s.newNodeClient(addr)
}

func (s *Server) newClient(addr string, db int, as login, d *dialer) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Network: s.network,
		Addr:    addr,
		DB:      db,
		Dialer:  d.dial,
		CredentialsProviderContext: func(context.Context) (string, string, error) {
			password, err := as.password.read()
			return as.user, password, err
		},
		AuthEmptyPassword: as.user != "", // else a user without a password would become "default"
		OnConnect:         awaitGate,

		// The shortest handshake.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},

		// The caller retries, within the deadline of its context.
		MaxRetries:            -1,
		DialerRetries:         1,
		DialTimeout:           dialTimeout + handshakeTimeout,
		ReadTimeout:           -1,
		WriteTimeout:          -1,
		ContextTimeoutEnabled: true,

		// After this many failed dials, the pool tries only once a second.
		PoolSize:         256,
		PipelinePoolSize: -1,
		ReadBufferSize:   4 << 10,
		WriteBufferSize:  4 << 10,
	})
	client.AddHook(processHook(skipHello))
	return client
}

func (s *Server) dialerFor(addr string) *dialer {
	if !s.tls {
		return &dialer{}
	}
	return &dialer{tlsConfig: func() *tls.Config { return s.tlsFor(addr) }}
}
