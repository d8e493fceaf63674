package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
	"github.com/redlock-run/redlock-run/lock"
)

// The help is plain text, since formatting it would slow every start.
func TestHelpStatesTheTrueLimits(t *testing.T) {
	defaultTTL := func(url string) float64 {
		locker, err := lock.Open(lock.Config{URLs: []string{url}})
		testkit.Must(t, err)
		defer locker.Close()
		return locker.DefaultTTL().Seconds()
	}
	for _, c := range []struct{ option, text string }{
		{"key", fmt.Sprintf("1 to %d bytes", lock.MaxKey)},
		{"message", fmt.Sprintf("up to %g KiB", lock.MaxMessage/1024.0)},
		{"slots", fmt.Sprintf("at most %d.", lock.MaxSlots)},
		{"ttl", fmt.Sprintf("From %v to %gh", lock.MinTTL, lock.MaxTTL.Hours())},
		{"ttl", fmt.Sprintf("%gs; %gs under a Sentinel URL, %gs under a Cluster URL",
			defaultTTL("redis://h"), defaultTTL("redis+sentinel://h/main"), defaultTTL("redis+cluster://h"))},
	} {
		flag := findFlag(App(""), c.option)
		if help := flag.GetUsage() + flag.GetDefaultText(); !strings.Contains(help, c.text) {
			t.Errorf("the help of --%s lacks %q: %s", c.option, c.text, help)
		}
	}
}
