package main

import (
	"testing"

	"github.com/redlock-run/redlock-run/lock"
)

func TestCancelAllReachesAWaiterThatRedisHasForgotten(t *testing.T) {
	c, server := onOwnServer(t)
	holder, waiter := c.hold(longTTL...), c.queue(longTTL...)
	server.Do(append([]string{"del"}, lock.Keys(c.key)[1:]...)...)
	c.mustRun("cancel", "--all")
	holder.Finish()
	waiter.ExpectExit(79)
}

func TestCancelAllLeavesAMistypedNameUnknown(t *testing.T) {
	c, _ := onOwnServer(t)
	c.mustRun("cancel", "--all")
	contains(t, c.mustRun("status"), "never seen")
	equal(t, "the list", c.startRaw("list", "--json").ExpectExit(0).Stdout.All(), "[]\n")
}
