package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func readPassword(t *testing.T, text string) (string, error) {
	path := filepath.Join(t.TempDir(), "conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := readConfig(path)
	return config.values["REDLOCK_PASSWORD"], err
}

func TestConfigFileNeverChangesAPasswordInSilence(t *testing.T) {
	const name = "REDLOCK_PASSWORD="
	for text, want := range map[string]string{
		name + `a$B${C}#d;e\n%(f)s=g\`:          `a$B${C}#d;e\n%(f)s=g\`,
		name + `a"b'c`:                          `a"b'c`,
		name + `" a # b "`:                      ` a # b `,
		name + `'"a"' # ours`:                   `"a"`,
		name + "'`a`'":                          "`a`",
		"\ufeff# ours\r\n\r\n" + name + "a\r\n": "a",
		"  export redlock_password = a  ":       "a",
		"\xff\xfe" + strings.Join(strings.Split(name+"a", ""), "\x00") + "\x00": "a",
	} {
		if got, err := readPassword(t, text); err != nil || got != want {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{
		name + "a # b":                    "comment",
		name + `"a`:                       "stray quote",
		name + `"a"b"`:                    "stray quote",
		name + "`a`b":                     "backtick",
		name + `"""a"""`:                  "three quotes",
		name + "a\n" + name + "b":         "line 2: REDLOCK_PASSWORD is set twice",
		name + "a\rREDLOCK_REDIS=h:1":     "line ends",
		"[redis]\n" + name + "a":          "line 1: it is not NAME=value",
		"REDLOCK_PASSWORD: a":             "not NAME=value",
		name + strings.Repeat("a", 1<<16): "larger than 64 KiB",
	} {
		if _, err := readPassword(t, text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q: got %v, want a mention of %q", text, err, cause)
		}
	}
}
