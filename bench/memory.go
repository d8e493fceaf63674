package main

import (
	"context"
	"time"
)

const (
	memoryLimit  = 14 << 20
	watcherLimit = 2 << 20
	// By then a wrapper has done whatever it does beside the job's start.
	jobSettling = 100 * time.Millisecond
)

func (b *bench) peakMemory() {
	var watchers []float64
	own := map[toolName][]float64{}
	peaks := interleave(b.tools, b.rounds, func(tool tool) float64 {
		holder := b.hold(tool.command(newKey()))
		defer holder.release()
		time.Sleep(jobSettling)
		if tool.name == redlockRun {
			watchers = append(watchers, holder.watcherBytes())
		}
		own[tool.name] = append(own[tool.name], holder.bytesIn(holder.procDir()+"/status", "RssAnon"))
		return holder.peakBytes()
	})
	b.report.peers.add(comparison{
		work: "Peak memory", unit: mebibytes, figures: summarize(peaks, median),
		targets: []target{atMost(memoryLimit)}, isCharted: true,
	})
	b.report.peers.add(comparison{work: "Of that, not shared with other copies", unit: mebibytes, figures: summarize(own, median)})
	b.report.peers.add(comparison{
		work: "The watcher's own memory", unit: mebibytes, figures: figures{redlockRun: median(watchers)},
		targets: []target{atMost(watcherLimit)},
	})
}

// renewals calls on a holder to renew, again and again. Left to itself, it would take 14 hours.
func (b *bench) renewals() {
	key := newKey()
	holder := b.hold(b.product.command(key))
	defer holder.release()
	channels, err := b.server.Client.PubSubChannels(context.Background(), key+":*").Result()
	if err != nil || len(channels) == 0 {
		b.t.Fatalf("found no channel of the holder's: %v", err)
	}
	time.Sleep(2 * time.Second) // it tunes its collector once the job has lasted

	before := b.scriptUse(b.server).calls
	peakAfter := func(renewals float64) float64 {
		for giveUp := time.Now().Add(crowdPatience); b.scriptUse(b.server).calls-before < renewals; {
			if b.server.Do("publish", channels[0], "") == "0" || time.Now().After(giveUp) {
				b.t.Fatalf("the holder has stopped renewing\n%s", b.read(holder.stderr.Name()))
			}
			time.Sleep(time.Millisecond)
		}
		return holder.peakBytes()
	}
	// Any Go heap grows until its first collections, so flatness is judged after those.
	early, late := peakAfter(2_500), peakAfter(10_000)

	b.report.peers.add(comparison{
		work: "Peak memory after 10,000 renewals", unit: mebibytes, figures: figures{redlockRun: late},
		targets: []target{atMost(memoryLimit)},
	})
	b.report.peers.add(comparison{
		work: "Its growth after the first 2,500", unit: percent, figures: figures{redlockRun: late/early - 1},
		targets: []target{atMost(0.05)},
	})
}
