package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// absent fills a cell for which nothing was measured. It is never a zero.
const absent = "-"

// lead writes an answer's first line: a word or two in capitals, then a sentence.
func (p *page) lead(style, word, format string, args ...any) {
	p.hang(p.paint(style, word)+"  ", len(word)+2, fmt.Sprintf(format, args...))
}

// answer leads with an answer's state.
func (p *page) answer(state, text string) {
	style := red
	switch state {
	case "none", "even", "same":
		style = green
	case "unknown":
		style = yellow
	case "changed", "stopped", "bursts":
		style = bold
	}
	p.lead(style, model.Printable(strings.ToUpper(state)), "%s", text)
}

// sentence writes text that wraps under its own indent.
func (p *page) sentence(format string, args ...any) {
	text := strings.TrimLeft(format, " ")
	indent := format[:len(format)-len(text)]
	p.hang(indent, len(indent), fmt.Sprintf(text, args...))
}

func (p *page) bullets(heading string, items []string) {
	if len(items) > 0 {
		p.heading("%s", heading)
	}
	for _, item := range items {
		p.hang("  - ", 4, item)
	}
}

// covered ends an answer with what it covers.
func (p *page) covered(s query.Scope, shown int, page query.Page) {
	p.WriteByte('\n')
	if page.Total > shown {
		p.sentence("Showing %s of %s. Use --limit for more, or a filter for fewer.", model.FormatCount(shown), model.FormatCount(page.Total))
	}
	if s.Range != (model.Span{}) {
		p.sentence("Range: %s", model.FormatSpan(s.Range))
	}
	if s.Filter != "" {
		p.sentence("Filter: %s", s.Filter)
	}
}

// clockTime writes t without its date if the range is within one day.
func clockTime(t model.Time, within model.Span) string {
	const day = 24 * time.Hour
	if t.IsOffset() || t.Floor(day) != within.Start.Floor(day) || t.Floor(day) != within.End.Floor(day) {
		return model.FormatTime(t)
	}
	return t.UTC().Format("15:04:05.00")
}

func optional[T any](v *T, format func(T) string) string {
	if v == nil {
		return absent
	}
	return format(*v)
}

func percentiles(d *query.Delay) []string {
	if d == nil {
		return []string{absent, absent, absent}
	}
	return []string{model.FormatDuration(d.P50), p99(d), model.FormatDuration(d.Max)}
}

// p99 needs a hundred packets, or it is only the maximum under another name.
func p99(d *query.Delay) string {
	if d == nil || d.Count < 100 {
		return absent
	}
	return model.FormatDuration(d.P99)
}

func lostCell(t *query.Traffic) string {
	if t.Loss == nil {
		return absent
	}
	if t.Lost == 0 {
		return "0"
	}
	return fmt.Sprintf("%s (%s)", model.FormatCount(t.Lost), model.FormatShare(*t.Loss))
}

func nodesOf(path []model.PlaceLabel) string {
	names := make([]string, len(path))
	for i, hop := range path {
		names[i] = cmp.Or(hop.Node, "?")
	}
	return cmp.Or(strings.Join(names, " > "), absent)
}
