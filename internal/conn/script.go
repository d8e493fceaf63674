package conn

import (
	"crypto/fips140"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Part is a piece of a script, in whole lines.
type Part struct {
	File string
	Text io.ReaderAt
}

// copyParts reads only what is in memory, and so cannot fail.
func copyParts(w io.Writer, parts ...Part) {
	buffer := make([]byte, 4<<10)
	for _, part := range parts {
		_, _ = io.CopyBuffer(w, io.NewSectionReader(part.Text, 0, math.MaxInt64), buffer)
	}
}

func join(parts ...Part) string {
	var text strings.Builder
	copyParts(&text, parts...)
	return text.String()
}

// Script is Lua source in parts. They are joined only for a server that has
// not seen them yet; redis.Script would copy them at every start.
type Script struct {
	parts []Part
	hash  string
}

// NewScript prepares a script for Eval.
func NewScript(parts []Part) *Script {
	s := &Script{parts: parts}
	fips140.WithoutEnforcement(func() { // Redis names a script by its SHA-1, which secures nothing
		hash := sha1.New()
		copyParts(hash, parts...)
		s.hash = hex.EncodeToString(hash.Sum(nil))
	})
	return s
}

// Hash is the name by which a server knows the script.
func (s *Script) Hash() string { return s.hash }

// Source returns the whole script.
func (s *Script) Source() string { return join(s.parts...) }

// ScriptError is a script's own failure, as opposed to the server's refusal to run it.
type ScriptError struct {
	Place  string // a file and a line
	Reason string
}

func (e *ScriptError) Error() string { return e.Place + ": " + e.Reason }

// tooNew is the code with which a script refuses a later format.
const tooNew = "UPGRADE"

// refusals are what a sound script can be told, or say, by the state of the server.
var refusals = []string{
	"OOM ", "READONLY ", "NOREPLICAS ", "MISCONF ", "MASTERDOWN ", "CLUSTERDOWN ", "LOADING ", "TRYAGAIN ", "BUSY ", tooNew,
	"cluster is down", "non local key", "hash slot", "Script killed",
}

// Explain turns a failure inside the script into a [*ScriptError], and leaves other errors alone.
func (s *Script) Explain(err error) error {
	if !mentions(err, "user_script:") || IsForbidden(err) || mentions(err, refusals...) {
		return err
	}
	// The line that an error blames comes after the one that raised it, or in Redis 7 before it.
	text := err.Error()
	position := regexp.MustCompile(`[^@]user_script:(\d+)`).FindStringSubmatch(text)
	if position == nil {
		position = regexp.MustCompile(`user_script: ?(\d*)`).FindStringSubmatch(text)
	}
	line, _ := strconv.Atoi(position[1])
	return &ScriptError{Place: s.place(line), Reason: strings.TrimPrefix(replyText(text), "ERR ")}
}

func (s *Script) place(line int) string {
	for _, part := range s.parts {
		lines := strings.Count(join(part), "\n")
		if line <= lines {
			return fmt.Sprintf("%s:%d", part.File, line)
		}
		line -= lines
	}
	return "an unknown line"
}

// replyText strips what Redis wraps around a script's error.
func replyText(text string) string {
	if !strings.Contains(text, "user_script:") {
		return strings.TrimSpace(text)
	}
	wrapping := regexp.MustCompile(`(ERR )?(Error )?running script \(.*?\): | script: (\w+, )?on @user_script:\d+\.|@?user_script: ?\d+: -?|(ERR )?` + tooNew + ` `)
	return strings.TrimSpace(wrapping.ReplaceAllString(text, ""))
}
