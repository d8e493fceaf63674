package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// Tags are the build tags of a release.
const Tags = "urfave_cli_no_docs,urfave_cli_no_suggest"

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// BuildRelease builds redlock-run as a release is built, plus the given flags.
func BuildRelease(t T, flags ...string) string {
	t.Helper()
	return BuildAsRelease(t, Root(), "redlock-run", flags...)
}

// BuildAsRelease builds the program in dir with the flags of a release, plus the given ones.
func BuildAsRelease(t T, dir, name string, flags ...string) string {
	t.Helper()
	return Build(t, dir, name, slices.Concat([]string{"-tags", Tags, "-ldflags", "-s -w"}, flags)...)
}

// BuildUnderTest builds redlock-run with the race detector, if the caller has it.
func BuildUnderTest(t T) string {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return BuildRelease(t, "-race")
	}
	return BuildRelease(t)
}

// BuildProbe builds the probe job.
func BuildProbe(t T) string {
	t.Helper()
	return Build(t, filepath.Join(Root(), "internal", "testkit", "probe"), "probe")
}

// Build builds the program in dir, without cgo unless the race detector needs it.
func Build(t T, dir, name string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	build := exec.Command("go", slices.Concat([]string{"build", "-o", path}, flags, []string{"."})...)
	build.Dir = dir
	if !slices.Contains(flags, "-race") {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	Run(t, "building "+name, build)
	return path
}

// Env returns our environment without any setting of redlock-run, plus extra.
func Env(extra ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "REDLOCK_") })
	return slices.Concat(env, []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, extra)
}
