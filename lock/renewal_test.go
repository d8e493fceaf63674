package lock

import (
	"strings"
	"testing"
	"time"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestRepeatedRenewalWritesNoRecord(t *testing.T) {
	t.Parallel()
	for _, denied := range []string{"-config", "-time", "-info", "-pubsub"} {
		t.Run(denied, func(t *testing.T) {
			t.Parallel()
			own := testkit.StartServer(t, "user locks on >secret ~* &* +@all "+denied)
			locker, err := Open(Config{URLs: []string{"redis://locks:secret@" + own.Addr}})
			testkit.Must(t, err)
			defer locker.Close()
			// The script takes any longer value for another program's.
			lease, err := locker.Acquire(t.Context(), Request{Key: "k", TTL: time.Hour, Token: strings.Repeat("t", MaxToken)})
			testkit.Must(t, err)
			defer lease.Release(t.Context(), 0) //nolint:errcheck // the server is about to go

			renewAndWait(t, lease)
			own.Do("config", "resetstat")
			renewAndWait(t, lease)
			if commands := own.Do("info", "commandstats"); strings.Contains(commands, "cmdstat_hset") {
				t.Errorf("it was a full renewal:\n%s", commands)
			}
		})
	}
}
