// Package render writes verdicts as text for a terminal: the answer first,
// then where, who and why. Colour only repeats what the words say.
package render

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/hopsight/hopsight/internal/model"
)

// lineWidth is where sentences wrap.
const lineWidth = 110

const (
	bold   = "1"
	red    = "1;31"
	green  = "1;32"
	yellow = "1;33"
)

// page builds text. Everything from a config or a packet passes through
// model.Printable on its way in.
type page struct {
	strings.Builder
	colour bool
}

// writeTo sends the page. A closed pipe is the reader's choice, not a fault.
func (p *page) writeTo(w io.Writer) { _, _ = io.WriteString(w, p.String()) }

func (p *page) paint(style, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (p *page) heading(format string, args ...any) {
	p.WriteString("\n" + p.paint(bold, model.Printable(fmt.Sprintf(format, args...))) + "\n")
}

// hang writes text after a lead that is width columns wide, wrapping under the text's start.
func (p *page) hang(lead string, width int, text string) {
	p.WriteString(lead)
	column := width
	for i, word := range strings.Split(model.Printable(text), " ") {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case column+1+length > lineWidth:
			p.WriteString("\n" + strings.Repeat(" ", width))
			column = width
		default:
			p.WriteByte(' ')
			column++
		}
		p.WriteString(word)
		column += length
	}
	p.WriteByte('\n')
}

// table writes rows in aligned columns. The first line starts with lead, and
// the rest with as many spaces.
func (p *page) table(lead string, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i := range row {
			row[i] = model.Printable(row[i])
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	for _, row := range rows {
		line := lead
		for i, cell := range row {
			if widths[i] > 0 {
				line += cell + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell)+2)
			}
		}
		p.WriteString(strings.TrimRight(line, " ") + "\n")
		lead = strings.Repeat(" ", len(lead))
	}
}

func (p *page) state(s model.State) string {
	word := fmt.Sprintf("%-7s", strings.ToUpper(string(s)))
	switch s {
	case model.Broken:
		return p.paint(red, word)
	case model.Met:
		return p.paint(green, word)
	default:
		return p.paint(yellow, word)
	}
}
