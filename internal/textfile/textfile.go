// Package textfile reads the small files that people write by hand.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 64 << 10

// Read returns a file's text, decoded as its byte order mark says, if it has one.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()

	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxSize+1))
	if len(text) > maxSize {
		return "", fmt.Errorf("%s is larger than %d KiB", path, maxSize>>10)
	}
	return string(text), err
}
