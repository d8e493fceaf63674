//go:build tier2

package docs_test

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

// startPostgres returns the variables with which psql reaches a new server.
func startPostgres(t *testing.T) []string {
	server, err := exec.LookPath("postgres")
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); err != nil && debian != nil {
		server, err = debian[0], nil
	}
	testkit.Must(t, err)
	dir, port := t.TempDir(), strconv.Itoa(testkit.Port(t))
	testkit.ShareWithAllUsers(t, dir)
	start := func(program string, args ...string) *testkit.Process {
		cmd := exec.Command(program, append(args, "-D", "data")...)
		cmd.Dir = dir
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: testkit.OrdinaryUser()} // PostgreSQL refuses root
		return testkit.Start(t, cmd)
	}

	start(filepath.Join(filepath.Dir(server), "initdb"), "--no-sync", "--auth=trust", "--username=postgres", "--locale=C").ExpectExit(0)
	p := start(server, "-h", "127.0.0.1", "-p", port, "-k", "")
	t.Cleanup(func() {
		p.Signal(syscall.SIGQUIT) // it ends its own children
		p.Wait()
	})
	p.Stderr.Await("ready to accept connections")
	return []string{"PGHOST=127.0.0.1", "PGPORT=" + port, "PGUSER=postgres"}
}

func TestTier2MigrationThatLosesItsLockLeavesNoStatementRunning(t *testing.T) {
	h := newHostWithServer(t)
	h.env = append(h.env, startPostgres(t)...)
	h.write("migration.sql", "CREATE TABLE migrated AS SELECT 1 FROM pg_sleep(600);\n")
	isMigrating := func() bool {
		const query = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'CREATE%'"
		return h.start("psql", "-Atc", query).ExpectExit(0).Await("") != "0"
	}
	outlivesItsLock := func(line string) bool {
		migration := h.shell(line)
		testkit.Eventually(t, "the statement", isMigrating)
		h.shell("redlock-run release --key migrate --force").ExpectExit(0)
		migration.ExpectExit(76)
		return isMigrating()
	}

	recipe := h.block("A migration in an init container", 1)
	if outlivesItsLock(recipe) {
		t.Fatal("the statement runs on after the lock has passed")
	}
	if !outlivesItsLock(strings.Replace(recipe, "--stop-signal INT", "", 1)) {
		t.Error("the recipe says that TERM leaves the statement running, but it did not")
	}
}
