//go:build tier2

package main

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// startOther starts a program that will listen on addr, and waits until it does.
func startOther(t *testing.T, addr, program string, args ...string) {
	testkit.Start(t, exec.Command(program, args...)).AwaitReady(program, func() bool {
		c, err := net.Dial("tcp", addr)
		return err == nil && c.Close() == nil
	})
}

// expectCore runs every kind of lock, a crowd, a crash and a renewal.
func expectCore(t *testing.T, url string) {
	newClient(t, url).expectWorksButList()
	expectOneSilentRun(newClient(t, url), 5, "--once-per", "1h")

	c := newClient(t, url)
	c.expectCrowdIsServed(20, "1ms")

	for _, mode := range [][]string{{"--slots", "2"}, {"--shared"}} {
		first, second := c.hold(mode...), c.hold(mode...)
		equal(t, "holders", len(c.status().Holders), 2)
		first.Finish()
		second.Finish()
	}

	holder := c.hold("--ttl", "2s")
	c.expectExit(75, "gave up", "--wait", "3s", "--", "true")
	heir := c.queue()
	holder.Kill()
	awaitJob(heir).Finish()
}

func TestTier2Kvrocks(t *testing.T) {
	t.Parallel()
	program, err := exec.Command("scripts/server", "kvrocks").Output()
	testkit.Must(t, err)
	port := fmt.Sprint(testkit.Port(t))
	c := newClient(t, "127.0.0.1:"+port)
	startOther(t, "127.0.0.1:"+port, strings.TrimSpace(string(program)), "--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir())
	expectCore(t, "127.0.0.1:"+port)
	c.expectWorks()
	contains(t, c.mustRun("doctor"), "ok    topology     single, kvrocks", "pubsub|numsub, pubsub|channels refused", "warn  eviction", "warn  persistence")
}

func TestTier2Twemproxy(t *testing.T) {
	t.Parallel()
	shards := testkit.StartQuorum(t, 2)
	for _, shard := range shards {
		shard.StartReplica() // so that the lock would send WAIT
	}
	addr := fmt.Sprint("127.0.0.1:", testkit.Port(t))
	c := newClient(t, addr)
	config := c.writeFile(fmt.Sprintf("locks:\n  listen: %s\n  redis: true\n  servers:\n    - %s:1\n    - %s:1\n", addr, shards[0].Addr, shards[1].Addr), 0o600)
	startOther(t, addr, "nutcracker", "-c", config, "-a", "127.0.0.1", "-s", fmt.Sprint(testkit.Port(t)))

	contains(t, c.mustRun("doctor"), "subscribe refused, so holders and waiters poll", "wait refused", "scan refused")
	equal(t, "keys left", shards[0].Do("dbsize")+shards[1].Do("dbsize"), "00")
	expectCore(t, addr)
	contains(t, c.startRaw("list").ExpectExit(69).Stderr.All(), "SCAN is not supported")
	c.expectExit(69, "WAIT is not supported", "--replicas", "1", "--", "true")

	// A restart of the shard that has the lock admits nobody else.
	holder := c.hold("--ttl", "10s")
	for _, shard := range shards {
		if shard.Do("exists", c.key) == "1" {
			shard.Restart()
		}
	}
	c.expectBusy()
	holder.Finish()
}

// dropPackets makes an address ignore new connections, by filling its backlog.
func dropPackets(t *testing.T, ip [4]byte, port int) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	testkit.Must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: ip, Port: port}))
	testkit.Must(t, syscall.Listen(fd, 0))
	testkit.Eventually(t, "the backlog to fill", func() bool {
		c, err := net.DialTimeout("tcp", fmt.Sprint(net.IP(ip[:]), ":", port), 200*time.Millisecond)
		if err == nil {
			t.Cleanup(func() { _ = c.Close() })
		}
		return err != nil
	})
}

func TestTier2EveryAddressOfANameIsTried(t *testing.T) {
	c, server := onOwnServer(t)
	dropPackets(t, [4]byte{127, 0, 0, 2}, server.Port)
	dropPackets(t, [4]byte{127, 0, 0, 4}, server.Port)
	hosts := c.writeFile("127.0.0.2 redis.test\n127.0.0.3 redis.test\n127.0.0.4 redis.test\n127.0.0.1 redis.test\n", 0o644)
	c = c.withRedis(fmt.Sprint("redis.test:", server.Port)).withEnv("HOSTS="+hosts, "GODEBUG=netdns=go")
	holder := awaitJob(c.startScript(`exec unshare --mount sh -c 'mount --bind "$HOSTS" /etc/hosts && exec "$RUN" -k "$KEY" --ttl 3s -- "$PROBE" hold'`))
	awaitRenewals(t, server, c.key, 2*time.Second)
	equal(t, "stderr", holder.Finish().Stderr.All(), "")
}
