package lock

import (
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestListLeavesNoConnection(t *testing.T) {
	t.Parallel()
	own := testkit.StartServer(t)
	before := own.Info("connected_clients")
	locker, err := Open(Config{URLs: []string{own.Addr}})
	testkit.Must(t, err)
	_, err = locker.List(t.Context(), "*")
	testkit.Must(t, err)
	locker.Close()
	testkit.Eventually(t, "its connections to close", func() bool { return own.Info("connected_clients") == before })
}
