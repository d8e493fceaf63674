package main

import (
	"fmt"
	"strings"
)

// A report is everything that has been measured.
type report struct {
	machine     string
	comparisons []comparison
	scalings    []scaling
}

func (r *report) compare(c comparison) { r.comparisons = append(r.comparisons, c) }
func (r *report) scale(s scaling)      { r.scalings = append(r.scalings, s) }

func (r *report) markdown() string {
	return r.machine + "\n" +
		table("Work | redlock-run | flock | etcdctl | redsync | Target", "--- | --: | --: | --: | --: | ---", r.comparisons) +
		table("Work | Sizes | Alone | Small | Large | Large ÷ small", "--- | --- | --: | --: | --: | --:", r.scalings)
}

func table[Line interface{ cells() []string }](header, alignment string, lines []Line) string {
	if len(lines) == 0 {
		return ""
	}
	rows := []string{header, alignment}
	for _, line := range lines {
		rows = append(rows, strings.Join(line.cells(), " | "))
	}
	return "\n| " + strings.Join(rows, " |\n| ") + " |\n"
}

// figures holds a value for each tool that was measured. Less is better.
type figures map[toolName]float64

// A comparison is a line of the table of peers.
type comparison struct {
	work      string
	unit      unit
	figures   figures
	targets   []target
	isCharted bool
}

// A target limits redlock-run's figure: to a multiple of a peer's or, with no peer, outright.
type target struct {
	limit float64
	peer  toolName
}

func (c comparison) cells() []string {
	cells := []string{c.work}
	for _, name := range toolNames {
		cell := ""
		if figure, ok := c.figures[name]; ok {
			cell = c.unit(figure)
		}
		cells = append(cells, cell)
	}
	return append(cells, strings.Join(c.verdicts(), "; "))
}

// verdicts judges each target whose peer was measured.
func (c comparison) verdicts() (verdicts []string) {
	ours := c.figures[redlockRun]
	for _, t := range c.targets {
		if t.peer == "" {
			verdicts = append(verdicts, fmt.Sprintf("≤ %s %s", c.unit(t.limit), t.verdict(ours)))
		} else if theirs, ok := c.figures[t.peer]; ok {
			ratio := ours / theirs
			verdicts = append(verdicts, fmt.Sprintf("%.2f × %s (≤ %g %s)", ratio, t.peer, t.limit, t.verdict(ratio)))
		}
	}
	return verdicts
}

func (t target) verdict(value float64) string {
	if value <= t.limit {
		return "holds"
	}
	return "**missed**"
}

// A scaling is a line of the table of sizes. Its figures are durations.
type scaling struct {
	work         string
	size         int     // the small one
	of           string  // what the size counts
	alone        float64 // at a size of one, or 0 if that was not measured
	small, large float64
}

const scaleFactor = 10

// measured fills in the small figure, and then the large one.
func (s scaling) measured(at func(size int) float64) scaling {
	s.small = at(s.size)
	s.large = at(scaleFactor * s.size)
	return s
}

func (s scaling) cells() []string {
	sizes := fmt.Sprintf("%s and %s %s", count(float64(s.size)), count(float64(scaleFactor*s.size)), s.of)
	alone := ""
	if s.alone > 0 {
		alone = duration(s.alone)
	}
	return []string{s.work, sizes, alone, duration(s.small), duration(s.large), fmt.Sprintf("%.1f", s.large/s.small)}
}
