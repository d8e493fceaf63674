package lock

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/clock"
	"github.com/redlock-run/redlock-run/internal/testkit"
)

func acquireAt(t *testing.T, config Config, ttl time.Duration) (*Locker, *Lease) {
	t.Helper()
	t.Parallel()
	locker, err := Open(config)
	testkit.Must(t, err)
	t.Cleanup(locker.Close)
	lease, err := locker.Acquire(t.Context(), Request{Key: t.Name() + newID(), TTL: ttl, Wait: testkit.Timeout})
	testkit.Must(t, err)
	return locker, lease
}

func TestWorkIsToldToStopAsEarlyAsAJob(t *testing.T) {
	link := testkit.StartProxy(t, server.Addr)
	_, lease := acquireAt(t, Config{URLs: []string{link.Addr}}, 6*time.Second)
	link.Silence()
	<-lease.Lost()

	o := lease.Outlook(DefaultGrace)
	if now := clock.Now(); now < o.Term || now >= o.Kill || o.Lost != nil {
		t.Errorf("told %v before the end; a job gets TERM %v before it", clock.Until(o.End), time.Duration(o.End-o.Term))
	}
	if cause := context.Cause(lease.Context()); !errors.Is(cause, ErrExpired) || !errors.Is(lease.Err(), cause) {
		t.Errorf("the cause is %v, and Err %v", cause, lease.Err())
	}
	link.Resume()
	testkit.Must(t, lease.Release(t.Context(), 1))
}

func TestContextEndsWithTheReasonForALoss(t *testing.T) {
	locker, lease := acquireAt(t, Config{URLs: []string{server.Addr}}, 0)
	evicted := make(chan error)
	go func() {
		_, err := locker.Evict(t.Context(), lease.session.request.Key, lease.Token)
		evicted <- err
	}()
	<-lease.Context().Done()
	if cause := context.Cause(lease.Context()); !errors.Is(cause, ErrRevoked) {
		t.Errorf("the cause is %v", cause)
	}
	testkit.Must(t, lease.Release(lease.Context(), 1))
	testkit.Must(t, <-evicted)
}

func TestReleaseWorksWithAContextThatHasEnded(t *testing.T) {
	t.Parallel()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), -time.Second)
	t.Cleanup(cancel)
	for name, ctx := range map[string]context.Context{"cancelled": cancelled, "expired": expired} {
		t.Run(name, func(t *testing.T) {
			locker, lease := acquireAt(t, Config{URLs: []string{server.Addr}}, 0)
			testkit.Must(t, lease.Release(ctx, 3))
			testkit.Must(t, lease.Release(ctx, 0)) // a deferred one, after the one that counts
			status, err := locker.Status(t.Context(), lease.session.request.Key)
			testkit.Must(t, err)
			if len(status.Holders) > 0 || *status.LastRun.ExitCode != 3 {
				t.Errorf("the status is %+v", status)
			}
			if lease.Context().Err() == nil || lease.Err() != nil {
				t.Errorf("after the release, the context has %v, and the lease %v", lease.Context().Err(), lease.Err())
			}
		})
	}
}

func TestTLSConfigOfTheCallerIsUsed(t *testing.T) {
	certificate := testkit.NewCertificate(t)
	_, addr := testkit.StartTLSServer(t, certificate)
	pair, err := tls.LoadX509KeyPair(certificate.Cert, certificate.Key)
	testkit.Must(t, err)
	authority, err := os.ReadFile(certificate.CA)
	testkit.Must(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)

	_, lease := acquireAt(t, Config{URLs: []string{"rediss://" + addr}, TLS: TLS{Config: config}}, 0)
	testkit.Must(t, lease.Release(t.Context(), 0))
	if config.ServerName != "" || config.ClientSessionCache != nil {
		t.Error("the caller's config was changed")
	}
}

func TestLeasesLeaveNoConnectionBehind(t *testing.T) {
	own := testkit.StartServer(t)
	locker, first := acquireAt(t, Config{URLs: []string{own.Addr}}, time.Second)
	key := first.session.request.Key
	testkit.Must(t, first.Release(t.Context(), 0))
	for range 20 {
		lease, err := locker.Acquire(t.Context(), Request{Key: key, Wait: testkit.Timeout})
		testkit.Must(t, err)
		lease.RenewNow()
		_, err = locker.Status(t.Context(), key)
		testkit.Must(t, errors.Join(err, lease.Release(t.Context(), 0)))
	}
	testkit.Eventually(t, "only the test's own connection to be left", func() bool { return own.Info("connected_clients") == "1" })
}

func TestAcquireThatRunsOutOfTimeHoldsNothing(t *testing.T) {
	locker, lease := acquireAt(t, Config{URLs: []string{server.Addr}}, 0)
	key := lease.session.request.Key
	testkit.Must(t, lease.Release(t.Context(), 0))
	for limit := time.Duration(0); limit < 3*time.Millisecond; limit += 50 * time.Microsecond {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		lease, err := locker.Acquire(ctx, Request{Key: key})
		cancel()
		if err == nil {
			err = lease.Release(ctx, 0)
		}
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("with %v to spare: %v", limit, err)
		}
	}
}

func TestHolderFollowsMostSentinelsToAnotherServer(t *testing.T) {
	group, other := testkit.StartSentinels(t, time.Minute), testkit.StartServer(t)
	_, lease := acquireAt(t, Config{URLs: []string{group.URL()}}, 0)
	renewAndWait(t, lease)
	for _, sentinel := range group.Sentinels[1:] {
		sentinel.Do("sentinel", "remove", testkit.MasterName)
		sentinel.Do("sentinel", "monitor", testkit.MasterName, other.Machine.IP(), strconv.Itoa(other.Port), "2")
	}
	renewAndWait(t, lease)
	renewAndWait(t, lease) // the first may have asked the one that was left out
	if token := other.Do("get", lease.session.request.Key); token != lease.Token {
		t.Errorf("the server that the Sentinels name has %q, not our token", token)
	}
	testkit.Must(t, lease.Release(t.Context(), 0))
}

func TestHolderLeavesAClusterNodeThatTheOthersHaveDropped(t *testing.T) {
	cluster := testkit.StartCluster(t, time.Minute, false)
	_, lease := acquireAt(t, Config{URLs: []string{cluster.URL()}}, 0)
	key := lease.session.request.Key
	dropped, _ := cluster.Owner(key)
	rest := slices.DeleteFunc(slices.Clone(cluster.Nodes), func(node *testkit.Server) bool { return node == dropped })
	dropped.Do("cluster", "bumpepoch") // so that it yields to no claim
	for _, node := range rest {
		node.Do("config", "set", "cluster-require-full-coverage", "no")
		node.Do("cluster", "forget", dropped.Do("cluster", "myid"))
	}
	rest[0].Do("cluster", "addslots", rest[0].Do("cluster", "keyslot", key))
	testkit.Eventually(t, "the holder to move", func() bool {
		lease.RenewNow()
		token, _ := rest[0].Try("get", key)
		return token == lease.Token
	})
	testkit.Must(t, lease.Release(t.Context(), 0))
}
