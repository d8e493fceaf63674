package proc

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Only lines that Split takes for plain reach the shell here, and only as arguments of printf.
func FuzzSplitAgreesWithTheShell(f *testing.F) {
	for _, arguments := range []string{
		"", "a  b\tc", `'a b' "c d"`, `'' ""`, `a''b "'" '"'`, `'a'"b"c`, `""a`, `x=1 -- 50%`, "'open", `" "`,
		"a | b", "a; b", "a&b", "2>&1", "$X", "*", `\n`, "~", "#", "a\nb", "{a,b}", "\xff",
	} {
		f.Add(arguments)
	}
	f.Fuzz(func(t *testing.T, arguments string) {
		line := "program " + arguments
		words, splitErr := Split(line)
		if slices.Equal(words, []string{shell, "-c", line}) {
			return
		}
		if strings.ContainsAny(arguments, "|&;<>()$`\\*?[#~\n") {
			t.Fatalf("%q has shell syntax, but was not given to the shell", line)
		}
		output, shellErr := exec.Command(shell, "-c", `printf '%s\n' `+line).Output()
		if (splitErr == nil) != (shellErr == nil) || splitErr == nil && strings.Join(words, "\n")+"\n" != string(output) {
			t.Fatalf("%q: we make %q (%v), the shell %q (%v)", line, words, splitErr, output, shellErr)
		}
	})
}

func TestWhatOnlyAShellCanRunGoesToTheShell(t *testing.T) {
	for _, line := range []string{"cd /", "X=1 env", "exit 3", "'echo' a", "if a", ". file", "ulimit -n"} {
		if words, err := Split(line); err != nil || words[0] != shell {
			t.Errorf("%q became %q, %v", line, words, err)
		}
	}
}
