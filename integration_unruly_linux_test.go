//go:build tier2

package main

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// These jobs are hard to kill. They need Perl, or root.

func TestTier2SurvivorOfKillIsNamedAndKeepsTheLock(t *testing.T) {
	c := onSharedServer(t)
	// The job may become a second unprivileged user, as it could with sudo.
	const capSetuid = 7
	script := fmt.Sprintf(`exec 3<&0; setpriv --reuid=%d "$PROBE" hold <&3 & wait`, testkit.Nobody-1)
	cmd := c.command(releaseBinary, "-k", c.key, "--kill-after", "0.1", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testkit.Nobody, Gid: testkit.Nobody}, AmbientCaps: []uintptr{capSetuid}}
	testkit.ShareWithAllUsers(t, releaseBinary, probe)
	holder := awaitJob(testkit.Start(t, cmd))

	holder.Signal(syscall.SIGTERM)
	holder.Stderr.Await(fmt.Sprintf("after KILL: probe (pid %d)", holder.pid))
	c.expectBusy()
	holder.Stdin.Close()
	holder.ExpectExit(143)
	c.expectFree()
}

func TestTier2JobThatKeepsMovingToANewProcessIsCaught(t *testing.T) {
	t.Parallel()
	const job = `perl -MPOSIX -e '$| = 1; open F, $ENV{LOG}; flock F, 2;
		for (1..20000) { _exit 0 if fork; setsid; select undef, undef, undef, 0.0001; print "ready\n" if $_ == 100 }'; exec sleep 100`
	for range 10 {
		c, dir := newClient(t, "nowhere").withBinary(releaseBinary), t.TempDir()
		testkit.ShareWithAllUsers(t, releaseBinary, c.log, dir)
		cmd := c.command(releaseBinary, "-k", c.key, "--local", dir, "-c", job)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: testkit.OrdinaryUser()} // root's watcher would outrun it
		holder := awaitJob(testkit.Start(t, cmd))
		rival := c.queueRival("--local", dir)
		holder.Kill()
		c.expectRunsAlone(rival)
	}
}

func TestTier2JobThatJoinsAStrangersGroupDoesNotTakeItAlong(t *testing.T) {
	c := onSharedServer(t)
	p := c.startScript(`exec 3<&0; set -m; "$PROBE" hold <&3 & set +m
		exec "$RUN" -k "$KEY" -- perl -e '$| = 1; <STDIN>; fork or setpgrp(0, $ARGV[0]) && print "joined $$\n"; sleep 100' $! <<<go`)
	joined, _ := strconv.Atoi(p.Await("joined"))
	watcher := watcherOf(t, p.PID())
	stranger, err := syscall.Getpgid(joined)
	testkit.Must(t, err)
	awaitTripwires(t, p.PID(), 2)
	p.Kill()
	awaitDeath(t, watcher)
	awaitDeath(t, joined)
	equal(t, "the stranger lives", isAlive(stranger), true)
}

func TestTier2LocalLockIsKeptUntilALargeJobIsDead(t *testing.T) {
	// So much memory takes a while to free, and only then are a killed process's files closed.
	const large = `setsid -f perl -e '$| = 1; open F, $ENV{LOG}; flock F, 2; $x = "x"; $x x= 3e8; print "ready\n"; sleep 100'; exec sleep 100`
	c, dir := lockDir(t)
	c = c.withBinary(releaseBinary)
	holder := awaitJob(c.start("--local", dir, "-c", large))
	rival := c.queueRival("--local", dir)
	holder.Kill()
	c.expectRunsAlone(rival)
}
