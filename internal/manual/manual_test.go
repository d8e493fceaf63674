package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/redlock-run/redlock-run/internal/testkit"
)

func TestOptionReferenceIsCurrent(t *testing.T) {
	committed, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "options.md"))
	testkit.Must(t, err)
	if string(committed) != markdown() {
		t.Error("docs/options.md is out of date; run: go generate ./internal/manual")
	}
}
