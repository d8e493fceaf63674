package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

const awkwardPassword = `s3cr3t $HOME #1 "x" /?@:%\`

// expectWorks takes the lock through a busy, a hand-over and each subcommand.
func (c *client) expectWorks() {
	c.Helper()
	c.expectWorksButList()
	contains(c, c.startRaw("list").ExpectExit(0).Stdout.All(), c.key)
}

func (c *client) expectWorksButList() {
	c.Helper()
	holder := c.hold()
	c.expectExit(75, "probe", "--", "true")
	waiter := c.queue()
	equal(c, "the holder's token", c.status().Holders[0].Token, holder.token)
	equal(c, "stderr", holder.Finish().Stderr.All(), "")
	awaitJob(waiter)
	c.mustRun("release", "--force")
	waiter.ExpectExit(76)

	token := c.mustRun("acquire", "--for", "1m")
	c.expectBusy()
	equal(c, "the token", c.mustRun("--token", token, "--", "printenv", "REDLOCK_TOKEN"), token)
	c.mustRun("release", "--token", token)
	c.mustRun("doctor")
	c.mustRun("--", c.binary, "-k", c.key, "--", "true")
}

func TestEveryPlainURLForm(t *testing.T) {
	dir, err := os.MkdirTemp("", "s") // a socket's path must be short
	testkit.Must(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "s")
	c, server := onOwnServer(t, "unixsocket "+socket)
	holder := c.hold()
	for _, form := range []string{
		server.Addr, "valkey://" + server.Addr, "REDIS://" + server.Addr + "/", "redis://" + server.Addr + "/0",
		fmt.Sprint("localhost:", server.Port), "unix://" + socket,
	} {
		c.withRedis(form).expectExit(75, fmt.Sprint(holder.PID()), "--", "true")
	}

	c.withRedis(server.URL() + "/3").hold()
	c.withRedis("unix://" + socket + "?db=3").expectBusy()
	c.withRedis("unix://" + socket + "?db=4").expectWorks()
	c.withRedis(server.URL()+"/99").expectExit(69, "DB index is out of range", "--", "true")
}

func TestPasswordFromEverySource(t *testing.T) {
	c, server := onOwnServer(t)
	server.Do("config", "set", "requirepass", awkwardPassword)
	file := c.writeFile("\ufeff"+awkwardPassword+"\r\n  \r\n", 0o600)
	withLogin := (&url.URL{Scheme: "redis", User: url.UserPassword("", awkwardPassword), Host: server.Addr}).String()
	config := c.writeFile("# ours\r\nREDLOCK_REDIS="+server.Addr+"\r\nREDLOCK_PASSWORD='"+awkwardPassword+"'\r\n", 0o600)

	c.withRedis(withLogin).expectWorks()
	c.withEnv("REDLOCK_PASSWORD=" + awkwardPassword).expectFree()
	c.withEnv("REDLOCK_PASSWORD_FILE=" + file).expectFree()
	c.withEnv("REDLOCK_PASSWORD=wrong").mustRun("--password-file", file, "--", "true")
	(&client{TB: t, key: c.key, binary: binary}).mustRun("--config", config, "--", "true")

}

func TestNoPasswordReachesAnyOutput(t *testing.T) {
	c, server := onOwnServer(t, "requirepass s3cr3t")
	renamed := testkit.StartServer(t, `rename-command auth ""`)
	good := "redis://:s3cr3t@" + server.Addr
	c.withRedis(good).hold()
	for _, args := range [][]string{
		{"-r", good, "status"},
		{"-r", good, "doctor"},
		{"-r", good, "--help"},
		{"-r", good, "--log-format", "json", "--", "true"},
		{"-r", good, "-r", good, "--", "true"},
		{"-r", "redis://:s3cr3t-wrong@" + server.Addr, "doctor"},
		{"-r", "redis://:s3cr3t@" + renamed.Addr, "--", "true"},
		{"-r", "redis://s3cr3t@" + server.Addr, "--", "true"},
		{"-r", "redis://:s3cr3t#x@" + server.Addr, "--", "true"},
		{"-r", "redis://:s3cr3t%zz@" + server.Addr, "--", "true"},
		{"-r", server.URL() + "?password=s3cr3t", "--", "true"},
		{"-r", "redis://user:s3cr3t", "--", "true"},
		{"-r", "s3cr3t", "--", "true"},
		{"-r", server.Addr + ",password=s3cr3t", "status"},
		{"-r", server.Addr + ",password=s3cr3t,s3cr3t=1", "--", "true"},
		{"--ttl", server.Addr + ",Password=s3cr3t,ssl=True", "--", "true"},
		{"--ttl", server.Addr + ", password=s3cr3t", "--", "true"},
		{server.URL() + "?db=1&password=s3cr3t", "--", "true"},
		{"--ttl", good, "--", "true"},
		{good, "--", "true"},
		{"--password=s3cr3t", "--", "true"},
		{"--config", c.writeFile("s3cr3t\n", 0o600), "--", "true"},
		{"--config", c.writeFile("s3cr3t=\n", 0o600), "--", "true"},
		{"--config", c.writeFile("REDLOCK_PASWORD=s3cr3t\n", 0o600), "--", "true"},
	} {
		p := c.withEnv("REDLOCK_SENTINEL_PASSWORD=s3cr3t").start(append([]string{"-v"}, args...)...)
		if output := p.Stdout.All() + p.Stderr.All(); output == "" || strings.Contains(strings.ToLower(output), "s3cr3t") {
			t.Errorf("%q printed %q", args, output)
		}
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certificate := testkit.NewCertificate(t)
	_, addr := testkit.StartTLSServer(t, certificate)
	anonymous := newClient(t, "rediss://"+addr).withEnv("REDLOCK_TLS_CA=" + certificate.CA)
	c := anonymous.withCertificate(certificate)
	c.expectWorks()
	c.withRedis("valkeys://"+addr).mustRun("--tls-server-name", testkit.CertificateName, "--", "true")

	c.expectExit(77, "certificate is valid for", "--tls-server-name", "other.test", "--wait", "forever", "--", "true")
	c.expectExit(77, "unknown authority", "--tls-ca", testkit.NewCertificate(t).CA, "--wait", "forever", "--", "true")
	anonymous.withRedis(sharedServer.URL()).expectExit(64, "in the clear", "--", "true")
	anonymous.expectExit(77, "certificate required", "--wait", "forever", "--", "true")
}

func TestSentinelAndClusterOverTLS(t *testing.T) {
	t.Parallel()
	certificate := testkit.NewCertificate(t)
	newClient(t, "rediss+sentinel://"+testkit.StartTLSSentinel(t, certificate)+"/"+testkit.MasterName).withCertificate(certificate).expectWorks()

	node, addr := testkit.StartTLSServer(t, certificate, "cluster-enabled yes", "tls-cluster yes")
	formClusterOfOne(t, node)
	newClient(t, "rediss+cluster://"+addr).withCertificate(certificate).expectWorks()
}

// documentedACL returns the rules of the ACL line in the manual.
func documentedACL(t *testing.T) []string {
	manual, err := os.ReadFile("docs/redis.md")
	testkit.Must(t, err)
	return strings.Fields(regexp.MustCompile(`(?m)^ACL SETUSER locks on >PASSWORD (.*)$`).FindStringSubmatch(string(manual))[1])
}

func TestRestrictedUsers(t *testing.T) {
	t.Parallel()
	everything := []string{"~*", "&*", "+@all"}
	for name, rules := range map[string][]string{
		"the documented line": documentedACL(t),
		"no channels":         {"~*", "resetchannels", "+@all"},
		"no pubsub commands":  append(everything, "-@pubsub"),
		"a managed service":   append(everything, "-info", "-role", "-config", "-wait", "-client", "-cluster"),
		"no TIME or INFO":     {"~*", "&*", "+@read", "+@write", "+@scripting", "+@connection", "+select"},
		"no WAIT":             append(everything, "-wait"),
	} {
		t.Run(name, func(t *testing.T) {
			c, server := onOwnServer(t)
			server.StartReplica()
			server.Do(append([]string{"acl", "setuser", "locks", "on", ">pw", "resetchannels"}, rules...)...)
			server.Do("acl", "setuser", "default", "resetchannels", "-@all", "+psync", "+replconf", "+ping")
			c = c.withRedis("redis://locks:pw@" + server.Addr + "/1")
			c.key = "locks:" + c.key
			c.expectWorks()

			if name == "the documented line" {
				contains(t, c.mustRun("doctor"), "every command that a lock uses is allowed")
				c.key = "other"
				c.expectExit(77, "NOPERM", "--wait", "forever", "--", "true")
			}
		})
	}
}

func TestWaitersWithoutChannelsKeepTheirOrder(t *testing.T) {
	c, server := onOwnServer(t)
	server.Do("acl", "setuser", "default", "resetchannels")
	holder := c.hold()
	waiters := []*testkit.Process{c.queue(longTTL...), c.queue(longTTL...), c.queue(longTTL...)}
	holder.Finish()
	for _, p := range waiters {
		awaitJob(p).Finish()
	}
}

func TestRestartIsSurvivedWithoutInfo(t *testing.T) {
	c, server := onOwnServer(t, "user default on nopass ~* &* +@all -info")
	holder := c.hold("--ttl", "10s")
	server.Restart()
	awaitRenewals(t, server, c.key, time.Second)
	holder.Finish()
}

func TestReplicasMustHaveTheLockFirst(t *testing.T) {
	c, primary := onOwnServer(t)
	c.expectExit(69, "0 of the 1 required replicas", "--replicas", "1", "--", "true")
	replica := primary.StartReplica()
	holder := c.hold()
	equal(t, "the replica's copy", replica.Do("get", c.key), holder.token)
	c.withRedis(replica.Addr).expectExit(69, "READONLY", "--", "true")
	c.withRedis(replica.Addr).expectExit(69, "replica", "status")
	holder.Finish()

	c.expectExit(69, "1 of the 2 required replicas", "--replicas", "2", "--", "true")
	replica.Freeze()
	c.expectExit(69, "0 of the 1 required replicas", "--", "true")
	c.mustRun("--replicas", "0", "--", "true")
}

func TestLockWorksWhereOnlyFIPSAlgorithmsAreAllowed(t *testing.T) {
	onSharedServer(t).withEnv("GODEBUG=fips140=only").expectWorks()
}
