package testkit

import (
	"os"
	"path/filepath"
)

// OpenLog opens a file for appending, which keeps all writers' lines whole and in order.
func OpenLog(t T, dir, name string) *os.File {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// Read returns the text of a file.
func Read(t T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}
