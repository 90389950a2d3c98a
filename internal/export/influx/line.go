package influx

import (
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// The server takes 64 kB for a string, and as much for all of a point's tags.
const (
	maxTagRunes    = 500
	maxStringRunes = 7000
)

// Line is one point in line protocol, being built: a measurement, tags in
// order of key, and then fields. Keys are written as they are.
type Line struct {
	text      []byte
	hasFields bool
}

// Series starts the line anew with a measurement, and any tags already escaped.
func (l *Line) Series(parts ...string) *Line {
	l.text, l.hasFields = l.text[:0], false
	for _, part := range parts {
		l.text = append(l.text, part...)
	}
	return l
}

// Servers differ on a backslash in a tag, and 1.x has no way to end one with
// it, so it becomes a slash.
var (
	tagEscapes    = strings.NewReplacer(",", `\,`, "=", `\=`, " ", `\ `, `\`, "/")
	stringEscapes = strings.NewReplacer(`"`, `\"`, `\`, `\\`)
)

// plain makes one line of valid text, of a bounded length.
func plain(text string, most int) string {
	return strings.Map(func(r rune) rune {
		switch most--; {
		case most < 0:
			return -1
		case r < ' ' || r == 0x7f:
			return ' '
		}
		return r
	}, text)
}

// Tag adds a tag, unless its value is empty.
func (l *Line) Tag(key, value string) *Line {
	if value != "" {
		l.text = append(append(append(l.text, ','), key...), '=')
		l.text = append(l.text, tagEscapes.Replace(plain(value, maxTagRunes))...)
	}
	return l
}

func (l *Line) field(key string) []byte {
	separator := byte(' ')
	if l.hasFields {
		separator = ','
	}
	l.hasFields = true
	return append(append(append(l.text, separator), key...), '=')
}

// Int adds an integer field. InfluxDB 1.x has no unsigned ones.
func (l *Line) Int(key string, n int64) *Line {
	l.text = append(strconv.AppendInt(l.field(key), n, 10), 'i')
	return l
}

// WholeFloat adds a float field that has a whole number's digits.
func (l *Line) WholeFloat(key string, n int64) *Line {
	l.text = strconv.AppendInt(l.field(key), n, 10)
	return l
}

// Bool adds a boolean field.
func (l *Line) Bool(key string, b bool) *Line {
	l.text = strconv.AppendBool(l.field(key), b)
	return l
}

// Text adds a string field.
func (l *Line) Text(key, text string) *Line {
	l.text = append(append(append(l.field(key), '"'), stringEscapes.Replace(plain(text, maxStringRunes))...), '"')
	return l
}

// stamp is the end of a line. The points of one packet share it.
type stamp struct {
	time model.Time
	text []byte
}

func (s *stamp) of(t model.Time) []byte {
	if t != s.time || s.text == nil {
		s.time, s.text = t, append(strconv.AppendInt(append(s.text[:0], ' '), int64(t), 10), '\n')
	}
	return s.text
}
