package main

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
)

// describeMachine names the hardware and the programs, as a sentence.
func (b *bench) describeMachine() string {
	parts := []string{
		fmt.Sprintf("%d cores of %s", runtime.NumCPU(), find(`model name\s*: (.*)`, b.read("/proc/cpuinfo"), runtime.GOARCH)),
		"Linux " + version(b.read("/proc/sys/kernel/osrelease")),
		"Go " + version(runtime.Version()),
		"Redis " + b.server.Info("redis_version"),
	}
	for _, program := range []string{"etcd", "flock"} {
		parts = append(parts, program+" "+version(b.output(program, "--version")))
	}
	return "Measured on " + strings.Join(parts, ", ") + "."
}

func version(text string) string { return find(`(\d+(?:\.\d+)+)`, text, "of unknown version") }

func find(pattern, text, otherwise string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return otherwise
}
