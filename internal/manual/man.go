package main

import (
	"fmt"
	"strings"
)

// manPage bears no date, so that a release can be rebuilt byte for byte.
func manPage(version string) string {
	var page roffPage
	fmt.Fprintf(&page, ".TH %s 1 \"\" \"%s %s\" \"User Commands\"\n", strings.ToUpper(program), program, version)
	page.WriteString(".nh\n.ad l\n") // a hyphenated option could not be searched for
	page.section("Name")
	page.line(program + " - run a command under a lock in Redis")
	writeReference(&page)
	page.section("See also")
	page.WriteString(".BR flock (1),\n.BR timeout (1)\n")
	return page.String()
}

type roffPage struct{ strings.Builder }

func (p *roffPage) section(title string)    { fmt.Fprintf(p, ".SH %s\n", strings.ToUpper(title)) }
func (p *roffPage) subsection(title string) { fmt.Fprintf(p, ".SS %s\n", title) }

func (p *roffPage) paragraph(text string) {
	p.WriteString(".PP\n")
	p.line(text)
}

// code lets a long line wrap, with a hanging indent.
func (p *roffPage) code(lines []string) {
	p.WriteString(".PP\n.RS 4\n")
	for _, line := range lines {
		p.WriteString(".ti -4\n")
		p.line(line)
	}
	p.WriteString(".RE\n")
}

func (p *roffPage) table(_ entry, rows []entry) {
	for _, row := range rows {
		p.WriteString(".TP\n.B\n")
		p.line(row.term)
		p.line(row.text)
	}
}

// roff would typeset hyphens and quotes in forms that a shell does not take.
var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "~", `\(ti`)

// line starts with an empty glyph, so that a leading dot is not a request.
func (p *roffPage) line(text string) { fmt.Fprintf(p, "\\&%s\n", roffEscapes.Replace(text)) }
