//go:build tier2

package main

import (
	"strings"
	"testing"
)

func TestTier2PagerKeepsTheTerminal(t *testing.T) {
	c := openConsole(t)
	c.enter("$L seq -f line%g 100000 | less", "line23")
	c.press("G")
	c.see("line100000")
	c.press("q")
	c.see("[0]$ ")
}

func TestTier2FullScreenProgramSeesAResize(t *testing.T) {
	c := openConsole(t)
	c.enter("$L less "+c.writeFile(strings.Repeat("text\n", 30)+"deep down\n"+strings.Repeat("text\n", 30), 0o644), "text", "file")
	c.terminal.Resize(50, 200)
	c.press("r") // less may not act on the signal until its next key
	c.see("deep down")
	c.press("q")
	c.see("[0]$ ")
}
