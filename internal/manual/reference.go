package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/redlock-run/redlock-run/internal/cli"
)

const program = "redlock-run"

// entry is a row of a table, or an item of a list of definitions.
type entry struct{ term, text string }

// format is the markup in which the reference is written.
type format interface {
	section(title string)
	subsection(title string)
	paragraph(text string)
	code(lines []string)
	table(heading entry, rows []entry)
}

// writeReference writes all that the two documents share.
func writeReference(f format) {
	job := cli.Commands[0]
	f.section("Synopsis")
	f.code(synopsis(job))
	f.section("Description")
	f.paragraph(job.Summary + " Words after -- are always the command. " + cli.DurationForms)
	f.code(examples(job))

	f.section("Subcommands")
	for _, c := range cli.Commands[1:] {
		f.subsection(c.Name)
		f.paragraph(c.Summary)
		f.code(slices.Concat(synopsis(c), []string{""}, examples(c)))
	}

	f.section("Options")
	for _, group := range groups() {
		f.subsection(group)
		f.table(entry{"Option", "Meaning"}, optionsIn(group))
	}

	f.section("Environment")
	f.paragraph(cli.JobVariables)

	f.section("Exit status")
	var codes []entry
	for _, code := range cli.ExitCodes {
		codes = append(codes, entry{code[0], code[1]})
	}
	f.table(entry{"Status", "Meaning"}, codes)
}

func synopsis(c cli.Command) []string {
	var lines []string
	for _, form := range c.Synopsis {
		lines = append(lines, program+" "+form)
	}
	return lines
}

func examples(c cli.Command) []string {
	var lines []string
	for _, example := range c.Examples {
		lines = append(lines, "# "+example.Purpose, program+" "+example.Line)
	}
	return lines
}

func groups() []string {
	var names []string
	for _, o := range cli.Options {
		names = append(names, o.Group)
	}
	return slices.Compact(names)
}

func optionsIn(group string) []entry {
	var rows []entry
	for _, o := range cli.Options {
		if o.Group == group {
			rows = append(rows, entry{o.Label(), o.Description() + scope(o)})
		}
	}
	return rows
}

// scope names the commands that take an option, unless all that reach a server do.
func scope(o cli.Option) string {
	var takers []string
	isCommon := true
	for _, c := range cli.Commands {
		if slices.ContainsFunc(c.Options(), func(taken cli.Option) bool { return taken.Name == o.Name }) {
			takers = append(takers, cmp.Or(c.Name, "a job"))
		} else if c.Name != "completion" {
			isCommon = false
		}
	}
	if isCommon || o.Name == "version" {
		return ""
	}
	return " For: " + strings.Join(takers, ", ") + "."
}
