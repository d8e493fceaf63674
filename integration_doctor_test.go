package main

import (
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestDoctorBlamesTheKeyUnderAPrefixACL(t *testing.T) {
	c, server := onOwnServer(t)
	server.Do(append([]string{"acl", "setuser", "locks", "on", ">pw", "resetchannels"}, documentedACL(t)...)...)
	report := c.withRedis("redis://locks:pw@" + server.Addr).startRaw("doctor").ExpectExit(1).Stdout.All()
	contains(t, report, "is refused, so no command was tried", "give --key")
	equal(t, "it asks for permissions", strings.Contains(report, "allow +"), false)
}

func TestDoctorExaminesTheShardOfItsKey(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartCluster(t, time.Minute, false)
	c := newClient(t, cluster.URL())
	for _, c.key = range []string{"a", "b", "c", "stray}{", "{tag}x", strings.Repeat("x", 500) + "{late}"} {
		owner, _ := cluster.Owner(c.key)
		contains(t, c.mustRun("doctor"), "logged in to "+owner.Addr)
	}
}

func TestDoctorSeesHiddenSubscriptions(t *testing.T) {
	c, server := onOwnServer(t)
	contains(t, c.withRedis(testkit.StartPubSubProxy(t, server)).mustRun("doctor"), "scripts cannot see subscriptions")
}

func TestDoctorWarnsOfMinReplicasToWrite(t *testing.T) {
	c, server := onOwnServer(t)
	server.StartReplica()
	equal(t, "a needless warning", strings.Contains(c.mustRun("doctor"), "min-replicas-to-write"), false)
	server.Do("config", "set", "min-replicas-to-write", "1")
	contains(t, c.mustRun("doctor"), "warn  replicas     min-replicas-to-write")
}

func TestDoctorKnowsASentinel(t *testing.T) {
	t.Parallel()
	contains(t, newClient(t, testkit.StartSentinels(t, failureTimeout).Sentinels[0].Addr).expectExit(1, "", "doctor").Stdout.All(), "this is a Sentinel")
}
