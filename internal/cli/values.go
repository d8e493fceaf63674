package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/redlock-run/redlock-run/lock"
)

// values reads options by type. It keeps the first error, so that a caller can
// read them all and check once.
type values struct {
	*commandLine
	err error
}

func (v *values) reject(format string, args ...any) {
	if v.err == nil {
		v.err = failf(exitUsage, format, args...)
	}
}

func (v *values) text(name string) string {
	if given := v.flags[name]; len(given) > 0 {
		return given[len(given)-1]
	}
	return optionNamed(name).Default
}

func (v *values) required(name string) string {
	if !v.has(name) {
		v.reject("--%s %s is required", name, optionNamed(name).Arg)
	}
	return v.text(name)
}

func (v *values) choice(name string) string {
	value, choices := strings.ToLower(strings.TrimSpace(v.text(name))), optionNamed(name).Choices
	if !slices.Contains(choices, value) {
		v.reject("--%s is %s, not %q", name, strings.Join(choices, " or "), v.text(name))
	}
	return value
}

func (v *values) integer(name string, least, most int) int {
	return v.integerFrom("--"+name, v.text(name), least, most)
}

func (v *values) integerFrom(source, text string, least, most int) int {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < least || n > most {
		v.reject("%s is a number from %d to %d, not %q", source, least, most, text)
	}
	return n
}

// duration returns 0 for an option that was not given and has no default.
func (v *values) duration(name string, least, most time.Duration) time.Duration {
	text := v.text(name)
	if text == "" {
		return 0
	}
	if strings.HasSuffix(optionNamed(name).Arg, "|forever") && strings.EqualFold(strings.TrimSpace(text), "forever") {
		return lock.Forever
	}
	d, err := parseDuration(text)
	if err != nil {
		v.reject("--%s %q %v", name, text, err)
	} else if d < least || d > most {
		v.reject("--%s must be from %s to %s, not %s", name, humanDuration(least), humanDuration(most), text)
	}
	return d
}

// refuse rejects each named option that was given.
func (v *values) refuse(reason string, names ...string) {
	for _, name := range names {
		if v.has(name) {
			v.reject("--%s %s", name, reason)
		}
	}
}

// parseDuration takes Go's forms, days and weeks, and a bare number of seconds.
func parseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(strings.ReplaceAll(text, "MS", ""), "M") && !strings.ContainsAny(text, "Hh") {
		return 0, errors.New("could mean months or minutes; write m for minutes")
	}
	if strings.Trim(text, "0123456789.-") == "" {
		text += "s"
	}
	d, err := str2duration.ParseDuration(strings.ToLower(text))
	if err != nil {
		return 0, errors.New("is not a duration such as 90, 90s, 1h30m or 7d")
	}
	return d, nil
}
