package configdb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// member is one name and value of a JSON object. Reading objects as lists of
// members keeps the lines and the repeats that a map would lose.
type member struct {
	name string
	line int
	raw  []byte
	// valueLine is the line on which raw starts.
	valueLine int
}

func (m member) isObject() bool { return m.raw[0] == '{' }

// members lists an object that checkSyntax has passed.
func (m member) members() []member {
	var all []member
	dec := json.NewDecoder(bytes.NewReader(m.raw))
	line, counted := m.valueLine, 0
	lineAt := func(offset int) int {
		line += bytes.Count(m.raw[counted:offset], []byte("\n"))
		counted = offset
		return line
	}
	if _, err := dec.Token(); err != nil {
		return nil
	}
	for dec.More() {
		token, _ := dec.Token()
		name, _ := token.(string)
		next := member{name: name, line: lineAt(int(dec.InputOffset()))}
		var raw json.RawMessage
		if dec.Decode(&raw) != nil {
			break
		}
		next.raw, next.valueLine = raw, lineAt(int(dec.InputOffset())-len(raw))
		all = append(all, next)
	}
	return all
}

// value decodes valid JSON, and keeps numbers as they were written.
func (m member) value() any {
	var v any
	dec := json.NewDecoder(bytes.NewReader(m.raw))
	dec.UseNumber()
	_ = dec.Decode(&v)
	return v
}

// checkSyntax returns an error with the line and column of the first fault.
func checkSyntax(file string, text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return fmt.Errorf("%s: the file is empty", file)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s: binary data, not JSON text", file)
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) {
			return fmt.Errorf("%s line %d: not valid UTF-8: save the file in that encoding", file, number)
		}
	}
	syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage)))
	if !bad {
		return nil
	}
	at := min(max(int(syntax.Offset)-1, 0), len(text)-1)
	before, cause := text[:at], syntax.Error()
	switch c := text[at]; {
	case (c == '}' || c == ']') && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		cause = "a comma before the closing bracket: remove it"
	case cause == "unexpected end of JSON input":
		cause = "the file ends early: it is cut off, or a closing bracket is missing"
	case c == '/' || c == '#':
		cause = "JSON has no comments"
	case c == '\'' || bytes.HasPrefix(text[at:], []byte("“")):
		cause = `JSON needs straight double quotes`
	case c >= utf8.RuneSelf:
		r, _ := utf8.DecodeRune(text[at:])
		cause = fmt.Sprintf("a stray character, %U", r)
	}
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	return fmt.Errorf("%s line %d column %d: not valid JSON: %s", file, bytes.Count(before, []byte("\n"))+1, column, cause)
}
