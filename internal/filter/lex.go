package filter

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Error says what is wrong with a filter, and where.
type Error struct {
	// Column counts characters from 1.
	Column  int
	Problem string
}

func (e *Error) Error() string { return fmt.Sprintf("filter, column %d: %s", e.Column, e.Problem) }

type token struct {
	text   string
	column int
	quoted bool
}

// word returns the keyword that the token would be. Quoted text is never one.
func (t token) word() string {
	if t.quoted {
		return ""
	}
	switch t.text {
	case "&&":
		return "and"
	case "||":
		return "or"
	case "!":
		return "not"
	}
	return strings.ToLower(t.text)
}

func (t token) isEnd() bool { return t.text == "" && !t.quoted }

func (t token) String() string {
	if t.isEnd() {
		return "the end of the filter"
	}
	return fmt.Sprintf("%q", t.text)
}

func (t token) errorf(format string, args ...any) error {
	return &Error{Column: t.column, Problem: fmt.Sprintf(format, args...)}
}

// lex splits a filter into tokens. The last one is empty, and marks the end.
func lex(text string) ([]token, error) {
	var tokens []token
	rest := text
	for {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		t := token{column: utf8.RuneCountInString(text[:len(text)-len(rest)]) + 1}
		if rest == "" {
			return append(tokens, t), nil
		}
		size := strings.IndexFunc(rest, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("()!&|", r) })
		switch {
		case rest[0] == '"' || rest[0] == '\'':
			inside, after, closed := strings.Cut(rest[1:], rest[:1])
			if !closed {
				return nil, t.errorf("this quotation mark is never closed")
			}
			t.text, t.quoted, rest = inside, true, after
			tokens = append(tokens, t)
			continue
		case strings.HasPrefix(rest, "&&"), strings.HasPrefix(rest, "||"):
			size = 2
		case size == 0:
			size = 1
		case size < 0:
			size = len(rest)
		}
		t.text, rest = rest[:size], rest[size:]
		tokens = append(tokens, t)
	}
}
