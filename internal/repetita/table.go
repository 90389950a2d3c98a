package repetita

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

const (
	maxNodes = 10_000
	maxRows  = 10_000_000
	// maxValue is a petabit a second in kbit/s, and keeps sums within 64 bits.
	maxValue = 1e12
)

// table reads sections of rows. It keeps the first error, and reads no further.
type table struct {
	name    string
	lines   *bufio.Scanner
	line    int
	fields  []string
	columns []string
	// last describes the section before, for a row that overruns it.
	last string
	err  error
}

func newTable(name string, r io.Reader) *table {
	return &table{name: name, lines: bufio.NewScanner(r)}
}

func (t *table) fail(format string, args ...any) {
	if t.err == nil {
		t.err = fmt.Errorf("%s: line %d: %s", t.name, max(t.line, 1), fmt.Sprintf(format, args...))
	}
}

// next moves to the next line that is neither blank nor a comment.
func (t *table) next() bool {
	for t.err == nil && t.lines.Scan() {
		t.line++
		text := strings.TrimPrefix(t.lines.Text(), "\ufeff")
		if strings.ContainsRune(text, 0) {
			t.fail("this is not UTF-8 text (UTF-16, or a binary file?)")
			return false
		}
		if t.fields = strings.Fields(text); len(t.fields) > 0 && t.fields[0][0] != '#' {
			return true
		}
	}
	if err := t.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		t.line++
		t.fail("the line is longer than %d bytes", bufio.MaxScanTokenSize)
	} else if err != nil && t.err == nil {
		t.err = fmt.Errorf("%s: %w", t.name, err)
	}
	return false
}

// section reads "KEYWORD count", an optional line of column names, and the rows.
func (t *table) section(keyword, columns string, most int, row func()) {
	if !t.next() {
		t.fail("the file ends before its %s section: it is empty or cut off", keyword)
		return
	}
	if len(t.fields) != 2 || !strings.EqualFold(t.fields[0], keyword) {
		t.fail("expected %q and a count%s, found %.60q", keyword, t.last, strings.Join(t.fields, " "))
		return
	}
	count, err := strconv.Atoi(t.fields[1])
	if err != nil || count < 0 || count > most {
		t.fail("the count of %s is %.30q: use a whole number up to %d", keyword, t.fields[1], most)
		return
	}
	t.columns = strings.Fields(columns)
	announced := fmt.Sprintf("the %d %s that line %d announces", count, strings.ToLower(keyword), t.line)
	t.last = " after " + announced
	for read := 0; read < count && t.err == nil; {
		switch {
		case !t.next():
			t.fail("the file ends after %d of %s: it is cut off", read, announced)
		case read == 0 && t.atColumnNames():
		case len(t.fields) == 2 && strings.EqualFold(t.fields[0], "EDGES"):
			t.fail("the edges begin after %d of %s", read, announced)
		case len(t.fields) != len(t.columns):
			t.fail("expected %d fields (%s), found %d: the line is broken or cut off", len(t.columns), columns, len(t.fields))
		default:
			row()
			read++
		}
	}
}

func (t *table) atColumnNames() bool {
	return len(t.fields) > 1 && strings.EqualFold(t.fields[0], t.columns[0]) && strings.EqualFold(t.fields[1], t.columns[1])
}

// end checks that nothing follows the last section.
func (t *table) end() error {
	for t.next() {
		if !t.atColumnNames() { // which an empty section may still have
			t.fail("the file goes on%s", t.last)
		}
	}
	return t.err
}

func (t *table) number(i int) float64 {
	v, err := strconv.ParseFloat(t.fields[i], 64)
	if err != nil || math.IsNaN(v) || math.IsInf(v, 0) {
		t.fail("%s is %.30q, which is not a number", t.columns[i], t.fields[i])
		return 0
	}
	return v
}

func (t *table) amount(i int) float64 {
	v := t.number(i)
	if v < 0 || v > maxValue {
		t.fail("%s is %.30s: it must be from 0 to %g", t.columns[i], t.fields[i], maxValue)
	}
	return v
}

func (t *table) node(i, nodes int) int {
	n, err := strconv.Atoi(t.fields[i])
	if err != nil || n < 0 || n >= nodes {
		t.fail("%s is %.30q, but the topology's nodes are numbered 0 to %d", t.columns[i], t.fields[i], nodes-1)
	}
	return n
}
