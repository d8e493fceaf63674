package lock

import (
	"testing"
	"time"
)

func TestOutlookUnderAPartition(t *testing.T) {
	const ms = Instant(time.Millisecond)
	for _, c := range []struct {
		ttl, grace      time.Duration
		term, kill, end Instant
	}{
		{30 * time.Second, 10 * time.Second, 19695 * ms, 29445 * ms, 29695 * ms},
		{30 * time.Second, time.Hour, 19695 * ms, 29445 * ms, 29695 * ms},
		{30 * time.Second, 0, 29445 * ms, 29445 * ms, 29695 * ms},
		{300 * time.Millisecond, time.Second, 192 * ms, 277 * ms, 292 * ms},
	} {
		if got, want := outlookAt(0, c.ttl, c.grace), (Outlook{Term: c.term, Kill: c.kill, End: c.end}); got != want {
			t.Errorf("TTL %v, grace %v: got %+v, want %+v", c.ttl, c.grace, got, want)
		}
	}
}
