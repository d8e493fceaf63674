package main

import (
	"encoding/json"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

type statusReport struct {
	Key     string
	Held    bool
	Holders []struct {
		Kind, Token, Host, User, Command, Message string
		PID, Slot                                 int
		Fence                                     int64
		Since                                     time.Time
		ExpiresIn                                 *int64 `json:"expires_in_ms"`
	}
	Waiters []struct {
		ID  string
		PID int
	}
	LastRun *struct {
		Host     string
		ExitCode *int `json:"exit_code"`
	} `json:"last_run"`
	LastSuccess *time.Time `json:"last_success"`
	NextDue     *time.Time `json:"next_due"`
	Schedules   []struct {
		State string
		Tick  time.Time
	}
}

func (c *client) status() (report statusReport) {
	c.Helper()
	testkit.Must(c, json.Unmarshal([]byte(c.mustRun("status", "--json")), &report))
	return report
}

type historyEntry struct {
	Outcome, Message string
	Ended            time.Time
	LastSeen         *time.Time `json:"last_seen"`
	Waited           int64      `json:"waited_ms"`
}

func (c *client) history() (entries []historyEntry) {
	c.Helper()
	testkit.Must(c, json.Unmarshal([]byte(c.mustRun("history", "--json")), &entries))
	return entries
}

func (c *client) awaitFree() {
	c.Helper()
	testkit.Eventually(c, "the lock to end", func() bool { return !c.status().Held })
}

func (c *client) awaitWaiters(count int) {
	c.Helper()
	testkit.Eventually(c, "the waiters", func() bool { return len(c.status().Waiters) == count })
}

// expectLastRunSucceeded asks status.
func (c *client) expectLastRunSucceeded() {
	c.Helper()
	if last := c.status().LastRun; last == nil || last.ExitCode == nil || *last.ExitCode != 0 {
		c.Fatalf("a good run is not on record as one:\n%s", c.mustRun("status"))
	}
}

// expectExpiry checks when the first holder's lock ends; 0 is never.
func (c *client) expectExpiry(in time.Duration) {
	c.Helper()
	holders := c.status().Holders
	var left time.Duration
	if len(holders) > 0 && holders[0].ExpiresIn != nil {
		left = time.Duration(*holders[0].ExpiresIn) * time.Millisecond
	}
	if len(holders) == 0 || left > in || left < in-testkit.Timeout {
		c.Fatalf("status does not show a lock that ends in %v:\n%s", in, c.mustRun("status"))
	}
}

// expectAcquired checks all that the owner of an acquire lock relies on, and releases it.
func (c *client) expectAcquired(token string) {
	c.Helper()
	if report := c.status(); !report.Held || len(report.Holders) != 1 || report.Holders[0].Kind != "acquire" || report.Holders[0].Token != token {
		c.Fatalf("status does not show the lock of %s:\n%s", token, c.mustRun("status"))
	}
	c.expectBusyOrSlotted()
	c.mustRun("release", "--token", token)
	c.expectFree()
}
