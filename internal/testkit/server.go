package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

// The kit logs in as a user of its own, so that a test may lock the default user out.
const admin = "testkit"

func init() { logging.Disable() }

// Setup says where servers run, and what they have in common. The zero Setup is loopback.
type Setup struct {
	Network       *Network // each server gets a machine of its own
	Config        []string // for each server that holds data
	Shards        int      // of a Cluster; 0 is three
	HasFakeClocks bool     // so that SetClock works; it needs libfaketime
}

// Server is a real redis-server.
type Server struct {
	Machine Machine
	Addr    string
	Port    int
	Dir     string
	Client  *redis.Client

	t         T
	setup     Setup
	args, env []string
	process   *Process
}

// StartServer starts a server with no persistence, plus the given lines of configuration.
func StartServer(t T, config ...string) *Server {
	t.Helper()
	return Setup{}.StartServer(t, config...)
}

// StartServer starts a server with the setup.
func (setup Setup) StartServer(t T, config ...string) *Server {
	t.Helper()
	defaults := []string{`save ""`, "repl-diskless-sync-delay 0", "repl-ping-replica-period 1"}
	return setup.start(t, nil, slices.Concat(defaults, setup.Config, config))
}

func (setup Setup) start(t T, args, config []string) *Server {
	t.Helper()
	s := &Server{t: t, setup: setup, Machine: setup.Network.AddMachine(), Port: Port(t), Dir: t.TempDir()}
	s.Addr = s.Machine.IP() + ":" + strconv.Itoa(s.Port)
	s.Client = redis.NewClient(&redis.Options{
		Addr: s.Addr, Username: admin, Password: admin, Protocol: 2, DisableIdentity: true,
		Dialer: s.Machine.dial, DialerRetries: 1, MaxRetries: 1, PoolSize: 1000, ReadTimeout: Timeout,
	})
	t.Cleanup(func() { _ = s.Client.Close() })

	path := filepath.Join(s.Dir, "redis.conf")
	basics := []string{
		"bind " + s.Machine.IP(), "port " + strconv.Itoa(s.Port), fmt.Sprintf("dir %q", s.Dir),
		fmt.Sprintf("user %s on >%s ~* &* +@all", admin, admin),
	}
	if setup.Network != nil {
		basics = append(basics, "protected-mode no")
	}
	if setup.HasFakeClocks {
		s.env = s.fakeClock()
	}
	Must(t, os.WriteFile(path, []byte(strings.Join(slices.Concat(basics, config), "\n")+"\n"), 0o600))
	s.args = append([]string{path}, args...)
	s.Start()
	return s
}

// Start starts a server that has been killed.
func (s *Server) Start() {
	s.t.Helper()
	cmd := exec.Command(cmp.Or(os.Getenv("TEST_REDIS_SERVER"), "redis-server"), s.args...)
	cmd.Env = Env(s.env...)
	s.process = s.Machine.Start(s.t, cmd)
	s.process.AwaitReady("the server", func() bool { return s.Client.Ping(context.Background()).Err() == nil })
}

// Kill ends the server with SIGKILL.
func (s *Server) Kill() { s.process.Kill() }

// Restart kills the server and starts it from its last snapshot, if it has one.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.Start()
}

// Freeze stops the server until Thaw.
func (s *Server) Freeze() { s.process.Signal(syscall.SIGSTOP) }

// Thaw continues a frozen server.
func (s *Server) Thaw() { s.process.Signal(syscall.SIGCONT) }

// URL returns the server's URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Try runs a command and returns its reply as text.
func (s *Server) Try(words ...string) (string, error) {
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	reply, err := s.Client.Do(context.Background(), args...).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return fmt.Sprint(reply), err
}

// Do runs a command that must succeed.
func (s *Server) Do(words ...string) string {
	s.t.Helper()
	reply, err := s.Try(words...)
	if err != nil {
		s.t.Fatalf("%q on %s: %v", words, s.Addr, err)
	}
	return reply
}

// Info returns a field of INFO, or "" if the server does not answer.
func (s *Server) Info(field string) string {
	info, _ := s.Try("info")
	_, rest, _ := strings.Cut(info, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Uptime returns the server's age, in whole seconds.
func (s *Server) Uptime() (time.Duration, error) {
	return time.ParseDuration(s.Info("uptime_in_seconds") + "s")
}

// CommandStats adds up the calls so far, and their time, of the commands whose whole names match a regexp.
func (s *Server) CommandStats(pattern string) (calls int, spent time.Duration) {
	s.t.Helper()
	line := regexp.MustCompile(`cmdstat_(?:` + pattern + `):calls=(?P<calls>\d+),usec=(?P<usec>\d+)`)
	for _, match := range line.FindAllStringSubmatch(s.Do("info", "commandstats"), -1) {
		count, _ := strconv.Atoi(match[line.SubexpIndex("calls")])
		micros, _ := strconv.Atoi(match[line.SubexpIndex("usec")])
		calls, spent = calls+count, spent+time.Duration(micros)*time.Microsecond
	}
	return calls, spent
}

// StartReplica starts a replica, and returns once it acknowledges writes.
func (s *Server) StartReplica(config ...string) *Server {
	s.t.Helper()
	replica := s.setup.StartServer(s.t, append(config, fmt.Sprintf("replicaof %s %d", s.Machine.IP(), s.Port))...)
	s.awaitReplica(replica)
	return replica
}

// awaitReplica returns once the replica has acknowledged some of the server's stream.
func (s *Server) awaitReplica(replica *Server) {
	s.t.Helper()
	online := regexp.MustCompile(fmt.Sprintf("port=%d,state=online,offset=[1-9]", replica.Port))
	Eventually(s.t, "the replica to come online", func() bool {
		info, _ := s.Try("info", "replication")
		return online.MatchString(info)
	})
}
