// Command manual prints the man page or docs/options.md. It makes both from the
// definitions that the parser uses, so neither can drift from the program.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

//go:generate sh -c "go run . markdown > ../../docs/options.md"

func main() {
	var text string
	switch args := os.Args[1:]; {
	case slices.Equal(args, []string{"markdown"}):
		text = markdown()
	case len(args) == 2 && args[0] == "man":
		text = manPage(strings.TrimPrefix(args[1], "v"))
	default:
		fmt.Fprintln(os.Stderr, "usage: manual markdown | manual man VERSION")
		os.Exit(2)
	}
	if _, err := os.Stdout.WriteString(text); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}
