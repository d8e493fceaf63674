package main

import (
	"math"
	"slices"
	"time"
)

type quantity interface{ time.Duration | float64 }

// interleave samples each tool in turn, so that a change in the machine's load
// falls on all alike. A different tool goes first in each round.
func interleave[S any](tools []tool, rounds int, sample func(tool) S) map[toolName][]S {
	samples := map[toolName][]S{}
	for round := range rounds {
		for i := range tools {
			tool := tools[(round+i)%len(tools)]
			samples[tool.name] = append(samples[tool.name], sample(tool))
		}
	}
	return samples
}

// summarize reduces each tool's samples to one figure.
func summarize[S any](samples map[toolName][]S, reduce func([]S) float64) figures {
	f := figures{}
	for name, s := range samples {
		f[name] = reduce(s)
	}
	return f
}

// medianOf takes several samples of one thing.
func medianOf[Q quantity](rounds int, sample func() Q) float64 {
	samples := make([]Q, rounds)
	for i := range samples {
		samples[i] = sample()
	}
	return median(samples)
}

func median[Q quantity](samples []Q) float64 { return percentile(samples, 50) }

// percentile uses the nearest rank, so it is always a value that was seen.
func percentile[Q quantity](samples []Q, p float64) float64 {
	rank := int(math.Ceil(p * float64(len(samples)) / 100))
	return float64(slices.Sorted(slices.Values(samples))[rank-1])
}
