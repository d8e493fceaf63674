package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// lockDir is a directory for --local, which scripts find in $DIR.
func lockDir(t *testing.T) (*client, string) {
	dir := t.TempDir()
	return onSharedServer(t).withRedis("nowhere").withEnv("DIR=" + dir), dir
}

func forEachFile(t *testing.T, dir string, change func(path string) error) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	testkit.Must(t, err)
	for _, path := range paths {
		testkit.Must(t, change(path))
	}
}

func replaceFile(path string) error {
	if err := os.WriteFile(path+".new", nil, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// holdAsOrphan returns once the lock is held only by a nested run of the script, whose parent has ended.
func (c *client) holdAsOrphan(dir, script string) *testkit.Process {
	c.Helper()
	const parent = `exec 3<&0 4>&1; { "$RUN" --local "$DIR" -k "$KEY" -- sh -c "echo; exec >&4; $JOB" <&3 & } | read started`
	return c.withEnv("JOB="+script).start("--local", dir, "-c", parent).ExpectExit(0)
}

func TestLocalLockOutlivesItsFile(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(string) error{"removed": os.Remove, "replaced": replaceFile} {
		t.Run(name, func(t *testing.T) {
			c, dir := lockDir(t)
			work := []string{"--local", dir, "--wait", "forever", "--", probe, "work", c.log}
			holder := awaitJob(c.start(append(work, "stdin")...))
			before := awaitQueued(c.start(append(work, "100ms")...))

			forEachFile(t, dir, change)
			c.expectExit(75, c.key, "--local", dir, "--", "true")
			after := awaitQueued(c.start(append(work, "100ms")...))
			holder.Finish()
			before.ExpectExit(0)
			after.ExpectExit(0)
			equal(t, "jobs", len(c.expectRisingFences(c.log)), 3)
		})
		t.Run(name+" under a nested run", func(t *testing.T) {
			c, dir := lockDir(t)
			orphan := c.holdAsOrphan(dir, `exec "$PROBE" hold`)
			forEachFile(t, dir, change)
			c.expectExit(75, c.key, "--local", dir, "--", "true")
			orphan.Stdin.Close()
			c.mustRun("--local", dir, "--wait", "30", "--", "true")
		})
	}
}

func TestLocalLockServesACrowdWhileItsFileKeepsVanishing(t *testing.T) {
	c, dir := lockDir(t)
	c.startScript(`while :; do rm -f "$DIR"/*; sleep 0.002; done`)
	c.withBinary(releaseBinary).expectCrowdIsServed(30, "10ms", "--local", dir)
}

func TestLocalJobNestsAfterItsFileIsRemoved(t *testing.T) {
	c, dir := lockDir(t)
	c.mustRun("--local", dir, "-c", `rm "$DIR"/*
		test "$("$RUN" --local "$DIR" -k "$KEY" -c 'echo $REDLOCK_TOKEN $REDLOCK_FENCE')" = "$REDLOCK_TOKEN $REDLOCK_FENCE"`)
}

func TestLocalNestedRunNestsAgainAfterItsParentHasEnded(t *testing.T) {
	t.Parallel()
	for name, hasWaiter := range map[string]bool{"alone": false, "with a waiter": true} {
		t.Run(name, func(t *testing.T) {
			c, dir := lockDir(t)
			orphan := c.holdAsOrphan(dir, `echo grant $REDLOCK_TOKEN $REDLOCK_FENCE; read go
				"$RUN" --local "$DIR" -k "$KEY" -c 'echo inner $REDLOCK_TOKEN $REDLOCK_FENCE' 2>&1`)
			grant := orphan.Await("grant")
			if hasWaiter {
				c.queue("--local", dir)
			}
			orphan.Stdin.Close()
			equal(t, "the inner run's grant", orphan.Await("inner"), grant)
		})
	}
}

func TestLocalLockIgnoresAStaleGrant(t *testing.T) {
	c, dir := lockDir(t)
	crashed := c.start("--local", dir, "-c", `echo held $REDLOCK_HELD; exec "$PROBE" hold`)
	stale := c.withEnv("REDLOCK_HELD=" + crashed.Await("held"))
	pid := awaitJob(crashed).pid
	crashed.Kill()
	awaitDeath(t, pid)

	// The next holder cannot write the file, which so goes on naming the last.
	forEachFile(t, dir, func(path string) error { return os.Chmod(path, 0o444) })
	cmd := c.command(releaseBinary, "-k", c.key, "--local", dir, "--wait", "30", "--", probe, "hold")
	if user := testkit.OrdinaryUser(); user != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
		testkit.ShareWithAllUsers(t, releaseBinary, probe, dir)
	}
	awaitJob(testkit.Start(t, cmd))
	stale.expectExit(75, "not on record", "--local", dir, "--", "true")
}

func TestLocalLockIsKeptUntilTheJobOfAKilledWrapperIsDead(t *testing.T) {
	c, dir := lockDir(t)
	p := c.withBinary(releaseBinary).start("--local", dir, "-c", detachesOnInput)
	detachWork(t, p, p.PID())
	rival := c.withBinary(releaseBinary).queueRival("--local", dir)
	p.Kill()
	c.expectRunsAlone(rival)
}
