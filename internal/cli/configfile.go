package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/ini.v1"

	"github.com/redlock-run/redlock-run/internal/textfile"
)

// readConfig reads NAME=value lines. Its errors quote no value, since any may be a password.
func readConfig(path string) (layer, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return layer{}, fmt.Errorf("cannot read the config file: %w", err)
	}
	config := layer{origin: path, values: map[string]string{}}
	for i, line := range strings.Split(text, "\n") {
		if err := config.addLine(strings.TrimSpace(line)); err != nil {
			return layer{}, fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
	}
	return config, nil
}

func (l layer) addLine(line string) error {
	if strings.ContainsAny(line, "\r\x00") {
		return errors.New("the file is not plain text with LF or CRLF line ends")
	}
	file, err := ini.LoadSources(ini.LoadOptions{
		KeyValueDelimiters: "=", IgnoreInlineComment: true, IgnoreContinuation: true, PreserveSurroundedQuote: true,
	}, []byte(strings.TrimPrefix(line, "export ")))
	if err != nil || len(file.Sections()) > 1 {
		return errors.New("it is not NAME=value")
	}
	for _, key := range file.Section("").Keys() {
		name := strings.ToUpper(key.Name())
		if !slices.Contains(settingNames(), name) {
			return unknownSetting(name)
		}
		if _, isRepeated := l.values[name]; isRepeated {
			return fmt.Errorf("%s is set twice", name)
		}
		if l.values[name], err = unquote(key.Value(), line); err != nil {
			return fmt.Errorf("the value of %s %w", name, err)
		}
	}
	return nil
}

func unknownSetting(name string) error {
	if !strings.HasPrefix(name, "REDLOCK_") || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != "" {
		name = "this"
	}
	return fmt.Errorf("%s is not a setting; they are %s", name, strings.Join(settingNames(), ", "))
}

// unquote takes a value literally, less one pair of quotes around all of it. It
// refuses what a shell or an INI reader would take differently in silence.
func unquote(value, line string) (string, error) {
	if _, written, _ := strings.Cut(line, "="); strings.TrimSpace(written) != value {
		return "", errors.New("starts with a backtick or three quotes; put it in single quotes")
	}
	if value != "" && (value[0] == '"' || value[0] == '\'') {
		inner, rest, isClosed := strings.Cut(value[1:], value[:1])
		isComment := !strings.HasPrefix(rest, "#") && strings.HasPrefix(strings.TrimSpace(rest), "#")
		if !isClosed || rest != "" && !isComment {
			return "", errors.New("has a stray quote; wrap all of it in the other kind of quote")
		}
		return inner, nil
	}
	if strings.Contains(value, " #") || strings.Contains(value, "\t#") {
		return "", errors.New("may end in a comment; move the comment, or put the value in quotes")
	}
	return value, nil
}
