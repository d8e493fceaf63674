package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

func (h holder) procDir() string { return fmt.Sprint("/proc/", h.runs[0].Process.Pid) }

// watcherDirs is empty for a tool that has no watcher.
func (h holder) watcherDirs() (dirs []string) {
	for _, children := range h.readThreads(h.procDir(), "children") {
		for child := range strings.FieldsSeq(children) {
			if name, _ := os.ReadFile("/proc/" + child + "/comm"); string(name) == "redlock-watcher\n" {
				dirs = append(dirs, "/proc/"+child)
			}
		}
	}
	return dirs
}

// cpuNanoseconds returns what the wrapper and its watcher have used so far.
func (h holder) cpuNanoseconds() (sum float64) {
	for _, dir := range append(h.watcherDirs(), h.procDir()) {
		for _, schedstat := range h.readThreads(dir, "schedstat") {
			sum += h.number(strings.Fields(schedstat)[0])
		}
	}
	return sum
}

// readThreads returns one file of each of a process's threads.
func (h holder) readThreads(procDir, name string) (texts []string) {
	files, _ := filepath.Glob(procDir + "/task/*/" + name) // only a bad pattern fails
	for _, file := range files {
		texts = append(texts, h.read(file))
	}
	return texts
}

// peakBytes returns the wrapper's peak resident memory so far. Its ru_maxrss
// would not do: that starts at the size of the process that forked it.
func (h holder) peakBytes() float64 { return h.bytesIn(h.procDir()+"/status", "VmHWM") }

// watcherBytes returns the memory that the watcher shares with no other process.
func (h holder) watcherBytes() float64 {
	watchers := h.watcherDirs()
	if len(watchers) != 1 {
		h.t.Fatalf("%q has %d watchers", h.runs[0].Args, len(watchers))
	}
	rollup := watchers[0] + "/smaps_rollup"
	return h.bytesIn(rollup, "Private_Clean") + h.bytesIn(rollup, "Private_Dirty")
}

func (h holder) bytesIn(file, field string) float64 {
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindStringSubmatch(h.read(file))
	if match == nil {
		h.t.Fatalf("%q ended while it held the lock\n%s", h.runs[0].Args, h.read(h.stderr.Name()))
	}
	return 1024 * h.number(match[1])
}
