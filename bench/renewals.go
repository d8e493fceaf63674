package main

import (
	"regexp"
	"time"
)

// renewals holds a lock with the shortest TTL, which renews 60 times a second.
// A stall of 60 ms loses such a lock, so nothing else may run beside it.
func (b *bench) renewals() {
	before := b.scriptUse().calls
	holder := b.hold(b.wrapper(newKey(), "--redis", b.server.URL(), "--ttl", "100ms"))
	defer holder.release()
	peakAfter := func(renewals float64) float64 {
		for {
			time.Sleep(250 * time.Millisecond)
			if peak := holder.peakBytes(); b.scriptUse().calls-before >= renewals {
				return peak
			}
		}
	}
	// Any Go heap grows until its first collections, so flatness is judged after those.
	early, late := peakAfter(2_500), peakAfter(10_000)

	b.report.compare(comparison{
		work: "Peak memory after 10,000 renewals", unit: mebibytes, figures: figures{redlockRun: late},
		targets: []target{{limit: memoryLimit}},
	})
	b.report.compare(comparison{
		work: "Its growth after the first 2,500", unit: percent, figures: figures{redlockRun: late/early - 1},
		targets: []target{{limit: 0.05}},
	})
}

// scriptUse is the work that Redis has done in scripts.
type scriptUse struct {
	calls float64
	spent time.Duration
}

var scriptStats = regexp.MustCompile(`cmdstat_eval\w*:calls=(\d+),usec=(\d+)`)

func (b *bench) scriptUse() (use scriptUse) {
	for _, match := range scriptStats.FindAllStringSubmatch(b.server.Do("info", "commandstats"), -1) {
		use.calls += b.number(match[1])
		use.spent += time.Duration(b.number(match[2])) * time.Microsecond
	}
	return use
}
