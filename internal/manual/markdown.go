package main

import (
	"fmt"
	"regexp"
	"strings"
)

func markdown() string {
	var page markdownPage
	page.WriteString("<!-- Made from internal/cli by `go generate ./internal/manual`. Do not edit. -->\n\n# Command reference\n")
	writeReference(&page)
	return page.String()
}

type markdownPage struct{ strings.Builder }

func (p *markdownPage) section(title string)    { fmt.Fprintf(p, "\n## %s\n", title) }
func (p *markdownPage) subsection(title string) { fmt.Fprintf(p, "\n### %s\n", title) }
func (p *markdownPage) paragraph(text string)   { fmt.Fprintf(p, "\n%s\n", markLiterals(text)) }

func (p *markdownPage) code(lines []string) {
	fmt.Fprintf(p, "\n```\n%s\n```\n", strings.Join(lines, "\n"))
}

func (p *markdownPage) table(heading entry, rows []entry) {
	fmt.Fprintf(p, "\n| %s | %s |\n|---|---|\n", heading.term, heading.text)
	escape := strings.NewReplacer("|", `\|`).Replace
	for _, row := range rows {
		if strings.HasPrefix(row.term, "-") {
			row.term = "`" + row.term + "`"
		}
		fmt.Fprintf(p, "| %s | %s |\n", escape(row.term), escape(markLiterals(row.text)))
	}
}

// literal matches what is typed as it stands: options, variables, URLs and paths.
var literal = regexp.MustCompile(`--[a-z-]*|REDLOCK_[\w=]+|\S+://(\S*\w)?|/etc/\S*\w`)

func markLiterals(text string) string { return literal.ReplaceAllString(text, "`$0`") }
