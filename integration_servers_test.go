package main

import (
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

const withoutTime = "user default on nopass ~* &* +@all -time"

func TestTimeIsToldWithoutTIME(t *testing.T) {
	c, server := onOwnServer(t, withoutTime)
	before := time.Now().Truncate(time.Millisecond)
	holder := c.hold("--ttl", "2s", "--once-per", "1h")
	if since := c.status().Holders[0].Since; since.Before(before.Truncate(time.Second)) || since.After(time.Now()) {
		t.Fatalf("a lock taken after %v is held since %v", before, since)
	}
	awaitRenewals(t, server, c.key, time.Second)
	holder.Finish()
	equal(t, "a second run in the period", c.mustRun("--once-per", "1h", "--", "echo", "ran"), "")

	lent := lock.Keys(c.key)[4]
	equal(t, "the lent key exists", server.Do("exists", lent), "0")
	c.mustRun("acquire", "--for", "1h")
	c.expectBusy()
	equal(t, "the lent key's expiry", server.Do("pttl", lent), "-1")
}

func TestFullServerWithoutTIMEKeepsJobsAndRefusesNewcomers(t *testing.T) {
	c, server := onOwnServer(t, withoutTime)
	holder := c.hold("--ttl", "2s")
	server.Do("config", "set", "maxmemory", "1")
	awaitRenewals(t, server, c.key, time.Second)
	equal(t, "stderr", holder.Finish().Stderr.All(), "")
	c.expectExit(69, "OOM", "--", "true")
}

func TestUncheckedCertificateMustBeAskedFor(t *testing.T) {
	t.Parallel()
	_, addr := testkit.StartTLSServer(t, testkit.NewCertificate(t), "tls-auth-clients no")
	c := newClient(t, "rediss://"+addr)
	c.expectExit(77, "--tls-insecure", "--", "true")
	contains(t, c.expectExit(1, "", "doctor").Stdout.All(), "--tls-insecure")
	c.withRedis("rediss://"+addr+"?ssl_cert_reqs=required").expectExit(77, "unknown authority", "--", "true")

	insecure, byURL := c.withEnv("REDLOCK_TLS_INSECURE= True"), c.withRedis("rediss://"+addr+"/0?ssl_cert_reqs=none")
	insecure.expectWorks()
	c.mustRun("--tls-insecure", "--", "true")
	for _, c := range []*client{insecure, byURL} {
		contains(t, c.mustRun("doctor"), "warn  tls")
		c.expectExit(77, "unknown authority", "--tls-ca", testkit.NewCertificate(t).CA, "--", "true")
	}
	required := "rediss://" + addr + "?ssl_cert_reqs=required"
	insecure.expectExit(77, "unknown authority", "-r", required, "--", "true")
	insecure.expectExit(77, "unknown authority", "--config", c.writeFile("REDLOCK_REDIS="+required+"\n", 0o600), "--", "true")
	insecure.expectExit(77, "certificate", "--tls-server-name", "other.test", "--", "true")
	c.withRedis(required).mustRun("--tls-insecure", "--", "true")
	c.withEnv("REDLOCK_TLS_INSECURE=0").expectExit(77, "unknown authority", "--", "true")
}

func TestCommonNameCountsOnlyWithoutOtherNames(t *testing.T) {
	t.Parallel()
	serve := func(edit func(ca, leaf *x509.Certificate)) *client {
		certificate := testkit.NewCertificate(t, func(ca, leaf *x509.Certificate) {
			leaf.DNSNames, leaf.IPAddresses, leaf.Subject.CommonName = nil, nil, "localhost"
			edit(ca, leaf)
		})
		_, addr := testkit.StartTLSServer(t, certificate, "tls-auth-clients no")
		return newClient(t, "rediss://"+strings.Replace(addr, "127.0.0.1", "localhost", 1)).withEnv("REDLOCK_TLS_CA=" + certificate.CA)
	}
	c := serve(func(_, _ *x509.Certificate) {})
	c.expectFree()
	c.expectExit(77, "valid for localhost, not other.test", "--tls-server-name", "other.test", "--", "true")
	c.expectExit(77, "unknown authority", "--tls-ca", testkit.NewCertificate(t).CA, "--", "true")

	serve(func(_, leaf *x509.Certificate) { leaf.DNSNames = []string{"other.test"} }).expectExit(77, "not localhost", "--", "true")
	serve(func(ca, _ *x509.Certificate) { ca.PermittedDNSDomains = []string{"other.test"} }).expectExit(77, "x509", "--", "true")
	serve(func(_, leaf *x509.Certificate) { leaf.NotAfter = time.Now().Add(-time.Minute) }).expectExit(77, "expired", "--", "true")
}

func TestSentinelsWithNoDefaultUser(t *testing.T) {
	t.Parallel()
	group := testkit.StartSentinels(t, time.Minute)
	for _, sentinel := range group.Sentinels {
		sentinel.Do("acl", "setuser", "watcher", "on", ">outer", "+sentinel")
		sentinel.Do("acl", "setuser", "default", "off")
	}
	c := newClient(t, group.URL()).withEnv("REDLOCK_SENTINEL_PASSWORD=outer")
	c.expectExit(77, "--sentinel-user", "--", "true")
	c.mustRun("--sentinel-user", "watcher", "--", "true")
	c.withEnv("REDLOCK_SENTINEL_USER=watcher").expectWorks()
}

func TestTunnelToAClusterNodeIsNotLeft(t *testing.T) {
	t.Parallel()
	// The node announces a port on which nothing listens, as if it were out of reach.
	node := testkit.StartServer(t, "cluster-enabled yes", fmt.Sprint("cluster-announce-port ", testkit.Port(t)), "cluster-announce-ip 127.0.0.1")
	formClusterOfOne(t, node)
	c := newClient(t, testkit.StartProxy(t, node.Addr).Addr)
	c.expectWorks()
	contains(t, c.mustRun("doctor"), "tunnel or proxy")

	holder := c.hold("--ttl", "2s")
	awaitRenewals(t, node, c.key, time.Second)
	equal(t, "stderr", holder.Finish().Stderr.All(), "")
}

func TestClusterNodeIsKnownUnderAnotherName(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartCluster(t, time.Minute, false)
	for _, node := range cluster.Nodes {
		contains(t, newClient(t, fmt.Sprint("localhost:", node.Port)).mustRun("doctor"), "ok    topology     cluster")
	}
	// A list of one shard would look complete.
	c := newClient(t, cluster.URL())
	c.expectFree()
	for _, node := range cluster.Nodes {
		contains(t, c.withRedis(testkit.StartProxy(t, node.Addr).Addr).startRaw("list").ExpectExit(0).Stdout.All(), c.key)
	}
}

// startFake starts a server that answers each read with what reply writes.
func startFake(t *testing.T, reply func(net.Conn)) string {
	return testkit.Serve(t, func(c net.Conn) {
		for buffer := make([]byte, 1<<20); ; {
			if _, err := c.Read(buffer); err != nil {
				return
			}
			reply(c)
		}
	})
}

func TestBrokenServerGetsAShortError(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]struct {
		reply, cause string
		code         int
	}{
		"a huge string":         {"$9000000000000000000\r\n", "too large", 69},
		"a huge array":          {"*2000000000\r\n", "too large", 69},
		"a huge error":          {"-ERR " + strings.Repeat("x", 1<<20) + "\r\n", "too large", 69},
		"a long error":          {"-ERR " + strings.Repeat("x", 1<<15) + "\r\n", "xxx...", 69},
		"a web server":          {"HTTP/1.1 400 Bad Request\r\n\r\n", "protocol of Redis", 69},
		"a message cut short":   {"*1\r\n" + testkit.Bulk("subscribe"), "unavailable", 69},
		"no outcome":            {testkit.Bulk(`{}`), "a field is missing", 70},
		"a grant to nobody":     {testkit.Bulk(`{"outcome":"granted"}`), "a field is missing", 70},
		"a clash with nobody":   {testkit.Bulk(`{"outcome":"mismatch"}`), "a field is missing", 70},
		"INFO with no sections": {testkit.Bulk("role:master"), "its reply", 70},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newClient(t, startFake(t, func(conn net.Conn) { fmt.Fprint(conn, broken.reply) }))
			for _, p := range []*testkit.Process{c.expectExit(broken.code, broken.cause, "--", "true"), c.expectExit(1, "a check failed", "doctor")} {
				if output := p.Stdout.All() + p.Stderr.All(); len(output) > 5000 {
					t.Fatalf("it printed %d bytes", len(output))
				}
			}
		})
	}
}

func TestEndlessInputIsCutOff(t *testing.T) {
	t.Parallel()
	c := newClient(t, startFake(t, func(conn net.Conn) {
		for _, err := fmt.Fprint(conn, "+"); err == nil; {
			_, err = fmt.Fprint(conn, strings.Repeat("x", 1<<16))
		}
	}))
	c.expectExit(69, "too large", "--", "true")
}
