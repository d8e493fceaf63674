package conn

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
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
	secret         Secret
	sentinelSecret Secret
	tlsConfig      *tls.Config

	mu      sync.Mutex
	clients map[string]*redis.Client
}

func newServer(e endpoint, config Config, tlsConfig *tls.Config) *Server {
	if e.password != "" {
		config.Password = Secret{Value: e.password}
	}
	return &Server{
		endpoint: e, secret: config.Password, sentinelSecret: config.SentinelPassword,
		tlsConfig: tlsConfig, clients: map[string]*redis.Client{},
	}
}

// Silence stops go-redis from logging to stderr, for the whole process.
func Silence() { logging.Disable() }

// DB returns the number of the database.
func (s *Server) DB() int { return s.db }

// Close ends all connections.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.clients {
		_ = client.Close() // nothing is left to flush
	}
}

// Node returns the client of a data node.
func (s *Server) Node(addr string) *redis.Client {
	return s.client(addr, s.db, s.username, s.secret)
}

func (s *Server) sentinel(addr string) *redis.Client {
	return s.client(addr, 0, "", s.sentinelSecret)
}

func (s *Server) client(addr string, db int, username string, secret Secret) *redis.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if client, ok := s.clients[addr]; ok {
		return client
	}
	client := redis.NewClient(&redis.Options{
		Network:   s.network,
		Addr:      addr,
		DB:        db,
		TLSConfig: s.tlsFor(addr),
		CredentialsProviderContext: func(context.Context) (string, string, error) {
			password, err := secret.read()
			return username, password, err
		},
		AuthEmptyPassword: username != "", // else a user without a password would become "default"
		OnConnect:         awaitGate,

		// The shortest handshake.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},

		// The caller retries, within the deadline of its context.
		MaxRetries:            -1,
		DialerRetries:         1,
		DialTimeout:           2 * time.Second,
		ReadTimeout:           -1,
		WriteTimeout:          -1,
		ContextTimeoutEnabled: true,

		// After this many failed dials, the pool tries only once a second.
		PoolSize:         256,
		PipelinePoolSize: -1,
		ReadBufferSize:   4 << 10,
		WriteBufferSize:  4 << 10,
	})
	client.AddHook(skipHello{})
	s.clients[addr] = client
	return client
}

// tlsFor expects the name that was dialled. Sentinel and Cluster often announce
// bare IP addresses; those nodes must carry the name that the URL gave.
func (s *Server) tlsFor(addr string) *tls.Config {
	if !s.tls {
		return nil
	}
	config := s.tlsConfig.Clone()
	if config.ServerName == "" {
		host, _, _ := net.SplitHostPort(addr)
		named, _, _ := net.SplitHostPort(s.addrs[0])
		if net.ParseIP(host) != nil && net.ParseIP(named) == nil && !slices.Contains(s.addrs, addr) {
			host = named
		}
		config.ServerName = host
	}
	return config
}
