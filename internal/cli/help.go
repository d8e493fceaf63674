package cli

import (
	"fmt"
	"strings"
)

// DurationForms documents what D stands for.
const DurationForms = "D is a duration: 90s, 1h30m, 1.5h, 7d, or a number of seconds."

// JobVariables documents the job's environment.
const JobVariables = "The job's environment gains REDLOCK_KEY, REDLOCK_TOKEN (names this holding), " +
	"REDLOCK_FENCE (rises with every grant), REDLOCK_HELD (lets a nested run in) and, with --slots, REDLOCK_SLOT (0 to N-1)."

// Label returns the option as --help shows it.
func (o Option) Label() string {
	return strings.TrimSpace(strings.Join(o.Spellings(), ", ") + " " + o.Arg)
}

// Description returns the option's usage, with its default and its variable.
func (o Option) Description() string {
	text := o.Usage
	if o.Default != "" {
		text += " Default: " + o.Default + "."
	}
	if o.Env != "" {
		text += " Env: " + o.Env + "."
	}
	return text
}

func help(c Command) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\nExamples:\n", c.Summary)
	for _, example := range c.Examples {
		fmt.Fprintf(&out, "  # %s\n  redlock-run %s\n", example.Purpose, example.Line)
	}
	out.WriteString("\nUsage:\n")
	for _, form := range c.Synopsis {
		fmt.Fprintf(&out, "  redlock-run %s\n", form)
	}
	if c.Name == "" {
		out.WriteString("\nSubcommands, each with its own --help:\n")
		for _, sub := range Commands[1:] {
			writeEntry(&out, 14, sub.Name, sub.Summary)
		}
	}

	var group string
	for _, o := range c.Options() {
		if o.Group != group {
			group = o.Group
			fmt.Fprintf(&out, "\n%s options:\n", group)
		}
		writeEntry(&out, 28, o.Label(), o.Description())
	}
	if c.Name == "" {
		fmt.Fprintf(&out, "\n%s\n", wrap(DurationForms+" "+JobVariables, 0))
		out.WriteString("\nExit status:\n")
		for _, code := range ExitCodes {
			writeEntry(&out, 14, code[0], code[1])
		}
	}
	return out.String()
}

func writeEntry(out *strings.Builder, column int, term, text string) {
	if term = "  " + term; len(term)+2 > column {
		out.WriteString(term + "\n")
		term = ""
	}
	fmt.Fprintf(out, "%-*s%s\n", column, term, wrap(text, column))
}

// wrap fills the space between a margin and column 80.
func wrap(text string, margin int) string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && margin+len(lines[last])+len(word) < 80 {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n"+strings.Repeat(" ", margin))
}
