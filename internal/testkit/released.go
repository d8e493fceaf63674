package testkit

import (
	"os/exec"
	"path/filepath"
)

// releasedCommit is version 0.1.0.
const releasedCommit = "fdd8d5014b0884efa7b69a03b6f2b571028720fa"

// BuildReleased builds version 0.1.0 from the checkout's history.
func BuildReleased(t T) string {
	t.Helper()
	source, archive := t.TempDir(), filepath.Join(t.TempDir(), "source.tar")
	Run(t, "reading version 0.1.0 (a shallow clone needs `git fetch --unshallow`)",
		exec.Command("git", "-C", Root(), "archive", "-o", archive, releasedCommit))
	Run(t, "unpacking version 0.1.0", exec.Command("tar", "-xf", archive, "-C", source))
	return BuildAsRelease(t, source, "redlock-run", "-buildvcs=false")
}
