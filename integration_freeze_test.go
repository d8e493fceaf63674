package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func (c *client) awaitFreeze() {
	c.Helper()
	testkit.Eventually(c, "a freeze", func() bool { return strings.Contains(c.mustRun("status"), "a freeze") })
}

// expectFrozen checks all that a failed run leaves, and ends that.
func (c *client) expectFrozen(token, how string, mode ...string) {
	c.Helper()
	c.awaitFreeze()
	c.expectExit(75, how, append(mode, "--", "true")...)
	c.expectExpiry(0)
	c.mustRun("--token", token, "--", "true")
	c.expectExit(75, how, append(mode, "--", "true")...)
	c.mustRun("release", "--token", token)
	c.mustRun(append(mode, "--", "true")...)
}

func TestHoldOnFailureFreezesTheLockHoweverTheJobEnds(t *testing.T) {
	onEach(t, allTopologies, func(_ *testing.T, c *client) {
		c.mustRun("--hold-on-failure", "--", "true")
		c.expectFree()

		failed := c.expectExit(3, "is frozen", "--hold-on-failure", "-c", "echo $REDLOCK_TOKEN; exit 3")
		c.expectFrozen(strings.TrimSpace(failed.Stdout.All()), fmt.Sprintf("(pid %d, sh) failed with exit 3", failed.PID()))

		killed := c.hold("--hold-on-failure", "--ttl", "2s")
		waiter := c.queue()
		killed.Kill()
		c.awaitFreeze()
		c.mustRun("cancel", "--all")
		waiter.ExpectExit(79)
		c.expectFrozen(killed.token, "vanished")

		forced := c.hold("--hold-on-failure")
		c.expectExit(0, "is frozen now", "release", "--force")
		c.expectFrozen(forced.token, "was stopped")
	})
}

func TestJobThatIsStoppedFreezesTheLockThoughItExitsZero(t *testing.T) {
	c := onSharedServer(t)
	graceful := awaitJob(c.start("--hold-on-failure", "-c", `trap 'exit 0' TERM; "$PROBE" hold`))
	graceful.Signal(syscall.SIGTERM)
	contains(t, graceful.ExpectExit(0).Stderr.All(), "is frozen")
	c.expectFrozen(graceful.token, "was stopped")

	slow := c.hold("--hold-on-failure", "--max-runtime", "0.5")
	slow.ExpectExit(124)
	c.expectFrozen(slow.token, "timed out")
}

func TestFailureInAPoolAdmitsNobodyToAnySlot(t *testing.T) {
	c := onSharedServer(t)
	flags := []string{"--slots", "2", "--hold-on-failure"}
	first, second, third := c.hold(flags...), c.hold(flags...), c.queue(flags...)
	testkit.Must(t, syscall.Kill(second.pid, syscall.SIGKILL))
	second.ExpectExit(137)
	first.Finish()
	c.expectExit(75, fmt.Sprintf("(pid %d, probe) failed", second.PID()), "--slots", "2", "--", "true")
	equal(t, "the third host's output", third.Stdout.String(), "")
	equal(t, "the repair's slot", c.mustRun("--token", second.token, "--", "printenv", "REDLOCK_SLOT"), "1")
	c.mustRun("release", "--force")
	awaitJob(third).Finish()
}

func TestJobThatNeverStartsLeavesNoFreeze(t *testing.T) {
	c := onSharedServer(t)
	c.expectExit(127, "", "--hold-on-failure", "--wait", "1m", "--", "no-such-command")
	holder, sleeper := c.hold(), c.queue("--hold-on-failure", "--ttl", "2s")
	suspend(t, sleeper)
	holder.Finish()
	c.mustRun("--wait", "20s", "--", "true")
}

func TestFailureFreezesEachOfSeveralKeys(t *testing.T) {
	app := onSharedServer(t)
	db := app.withKeySuffix("-db")
	token := strings.TrimSpace(app.expectExit(1, db.key, "--key", db.key, "--hold-on-failure", "-c", "echo $REDLOCK_TOKEN; false").Stdout.All())
	app.mustRun("--key", db.key, "--token", token, "--", "true")
	app.expectFrozen(token, "exit 1")
	db.expectFrozen(token, "exit 1")
}

func TestAcquireDrainsAPoolAndFreezesIt(t *testing.T) {
	c := onSharedServer(t)
	holders := []job{c.hold("--slots", "3"), c.hold("--slots", "3")}
	c.expectExit(75, "2 holders", "acquire", "--for", "3d")
	acquire := awaitQueued(c.start("acquire", "--for", "3d", "--wait", "1m", "-m", "maintenance"))
	c.expectExit(75, "", "--slots", "3", "--", "true")
	for _, holder := range holders {
		holder.Finish()
	}
	token := strings.TrimSpace(acquire.ExpectExit(0).Stdout.All())
	repair := c.hold("--token", token)
	refusal := c.expectExit(75, "maintenance", "--slots", "3", "--", "true").Stderr.All()
	equal(t, "it advises a short wait", strings.Contains(refusal, "add --wait"), false)
	repair.Finish()
	waiter := c.queue("--slots", "3")
	c.mustRun("release", "--token", token)
	awaitJob(waiter).Finish()
}

func TestOneSlotCanBeSetAside(t *testing.T) {
	c := onSharedServer(t)
	broken := c.hold("--slots", "3", "--slot", "1")
	equal(t, "the slot", broken.slot, "1")
	aside := awaitQueued(c.start("acquire", "--slots", "3", "--slot", "1", "--for", "1h", "--wait", "1m"))

	first, second := c.hold("--slots", "3"), c.hold("--slots", "3")
	equal(t, "the slots of those behind it", first.slot+second.slot, "02")
	later := c.queue("--slots", "3", "--ttl", "1h")
	broken.Finish()
	token := strings.TrimSpace(aside.ExpectExit(0).Stdout.All())
	second.Finish()
	equal(t, "the next slot", awaitJob(later).slot, "2")
	c.expectExit(75, "", "--slots", "3", "--slot", "1", "--", "true")
	c.expectExit(64, "held in slot 1, but was asked for in slot 0", "--token", token, "--slots", "3", "--slot", "0", "--", "true")
	contains(t, c.mustRun("acquire", "--token", token, "--for", "2h", "--format", "env"), "REDLOCK_SLOT=1")
}

func TestChosenTokenExtendsItsSlotWithoutSlots(t *testing.T) {
	c := onSharedServer(t)
	c.mustRun("acquire", "--slots", "2", "--slot", "1", "--for", "1m", "--token", "ci-7")
	contains(t, c.mustRun("acquire", "--for", "1h", "--token", "ci-7", "--format", "env"), "REDLOCK_SLOT=1")
	equal(t, "the other slot", c.hold("--slots", "2").slot, "0")
}

func TestPoolWithASlotSetAsideCanBeFrozen(t *testing.T) {
	c := onSharedServer(t)
	aside := c.mustRun("acquire", "--slots", "3", "--slot", "1", "--for", "forever")
	holder := c.hold("--slots", "3")
	acquire := awaitQueued(c.start("acquire", "--for", "1h", "--wait", "1m", "-m", "maintenance"))
	holder.Finish()
	token := strings.TrimSpace(acquire.ExpectExit(0).Stdout.All())
	c.expectExit(75, "maintenance", "--slots", "3", "--", "true")
	c.mustRun("--token", token, "--", "true")
	c.mustRun("release", "--token", token)
	c.mustRun("--slots", "3", "--", "true")
	c.mustRun("release", "--token", aside)
}

func TestLateExtensionOfASlotDoesNotFreezeThePool(t *testing.T) {
	c := onSharedServer(t)
	c.mustRun("acquire", "--slots", "3", "--token", "mine", "--for", "0.1")
	c.awaitFree()
	c.expectExit(64, "ask with 3 slots", "acquire", "--token", "mine", "--for", "1h")
	c.mustRun("acquire", "--slots", "3", "--token", "mine", "--for", "1h")
}

func TestFreezeOfAVanishedJobKeepsOtherClientsOutBeforeAnyoneAsks(t *testing.T) {
	c := onSharedServer(t)
	c.hold("--hold-on-failure", "--ttl", "2s").Kill()
	c.awaitFreeze()
	equal(t, "a foreign SET NX", sharedServer.Do("set", c.key, "x", "nx"), "")
	contains(t, c.startRaw("list", c.key).ExpectExit(0).Stdout.All(), "(failed; frozen)")
	equal(t, "it is called silent", strings.Contains(c.mustRun("status"), "not responding"), false)
}

func TestPoolAdmitsNobodyWhileAKilledHolderIsAboutToFreezeIt(t *testing.T) {
	c := onSharedServer(t)
	c.hold("--slots", "2", "--hold-on-failure", "--ttl", "1h").Kill()
	testkit.Eventually(t, "Redis to see it go", func() bool { return strings.Contains(c.mustRun("status"), "not responding") })
	c.expectExit(75, "that job is not responding", "--slots", "2", "--", "true")
	contains(t, c.startRaw("list", c.key).ExpectExit(0).Stdout.All(), "(not responding)")
}

func TestFailureInAPoolDuringARestartFreezesIt(t *testing.T) {
	c, server := onOwnServer(t)
	failing := awaitJob(c.start("--slots", "2", "--hold-on-failure", "-c", `"$PROBE" hold; false`))
	good := c.hold("--slots", "2", "--hold-on-failure")
	server.Kill()
	testkit.Must(t, failing.Stdin.Close())
	awaitDeath(t, failing.pid)
	suspend(t, failing.Process)
	server.Start()
	good.Finish()
	failing.Signal(syscall.SIGCONT)
	failing.ExpectExit(1)
	c.expectFrozen(failing.token, "exit 1", "--slots", "2")
}

func TestLateFarEndOfAFailedJobIsNoRepair(t *testing.T) {
	c := onSharedServer(t)
	words := strings.Fields(c.expectExit(1, "is frozen", "--hold-on-failure", "-c", "echo $REDLOCK_HELD $REDLOCK_TOKEN; false").Stdout.All())
	c.withEnv("REDLOCK_HELD="+words[0]).expectExit(76, "has ended", "--token", words[1], "--", "true")
	c.expectFrozen(words[1], "exit 1")
}

func TestPoolExpiresAgainOnceNoJobCanFreezeIt(t *testing.T) {
	c := onSharedServer(t)
	c.hold("--slots", "2", "--ttl", "1h")
	c.mustRun("--slots", "2", "--hold-on-failure", "--", "true")
	equal(t, "the key has no expiry", sharedServer.Do("pttl", c.key) == "-1", false)
}

func TestSuccessThatCannotBeReportedWarnsOfAFreeze(t *testing.T) {
	c, link := onSharedServer(t), testkit.StartProxy(t, sharedServer.Addr)
	holder := c.withRedis(link.Addr).hold("--hold-on-failure", "--ttl", "6s")
	link.Down()
	contains(t, holder.Finish().Stderr.All(), "will be frozen until someone runs release")
	c.awaitFreeze()
}
