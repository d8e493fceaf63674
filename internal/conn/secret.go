package conn

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/redlock-run/redlock-run/internal/textfile"
)

// login is a user, who may be the default one, and a password.
type login struct {
	user     string
	password Secret
}

// Secret is a password.
type Secret struct {
	Value string
	// File, if set, holds the password. It is read again for each new connection,
	// unless it can be read only once, as a pipe can.
	File string
}

// HasOuterSpace reports whether the password begins or ends with white space,
// which is legal, but more often a slip.
func (s Secret) HasOuterSpace() bool {
	password, _ := s.read()
	return password != strings.TrimSpace(password)
}

func (s Secret) read() (string, error) {
	if s.File == "" {
		return s.Value, nil
	}
	text, err := textfile.Read(s.File)
	if err != nil {
		return "", fmt.Errorf("cannot read the password file: %w", err)
	}
	password := text
	end := len(strings.TrimRightFunc(text, unicode.IsSpace))
	if blank := strings.IndexAny(text[end:], "\r\n"); blank >= 0 { // spaces on the password's own line are part of it
		password = text[:end+blank]
	}
	if password == "" {
		return "", fmt.Errorf("the password file %s is empty", s.File)
	}
	return password, nil
}
