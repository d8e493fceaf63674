package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// A span is when a job ran, on the monotonic clock.
type span struct{ start, end time.Duration }

// parseSpans reads the jobs' output, and sorts it by start.
func parseSpans(output string) ([]span, error) {
	var spans []span
	for line := range strings.Lines(output) {
		var s span
		if _, err := fmt.Sscan(line, &s.start, &s.end); err != nil {
			return nil, fmt.Errorf("a job printed %q: %w", line, err)
		}
		spans = append(spans, s)
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans, nil
}

// A rule is what a lock promises to a crowd: how many jobs run at once, and how many in all.
type rule struct{ atOnce, inAll int }

const unlimited = math.MaxInt

var exclusive = rule{atOnce: 1, inAll: unlimited}

func (r rule) check(spans []span, callers int) error {
	if want := min(callers, r.inAll); len(spans) != want {
		return fmt.Errorf("%d jobs ran, want %d", len(spans), want)
	}
	var running []span
	for _, next := range spans {
		running = slices.DeleteFunc(running, func(s span) bool { return s.end <= next.start })
		if running = append(running, next); len(running) > r.atOnce {
			return fmt.Errorf("%d jobs ran at once, and the limit is %d", len(running), r.atOnce)
		}
	}
	return nil
}

// gaps returns the time from each job's end to the next one's start.
func gaps(spans []span) []time.Duration {
	gaps := make([]time.Duration, len(spans)-1)
	for i := range gaps {
		gaps[i] = spans[i+1].start - spans[i].end
	}
	return gaps
}
