// Package strict reads YAML that people wrote. It forgives how the file was
// saved and how values are spelt, and nothing else: every error is one line
// that names the file, the line and the cause.
//
//	err := value.Map(strict.Fields{
//		"name":  strict.Text(&link.Name),
//		"delay": strict.Duration(&link.Delay),
//	}, "name")
package strict

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/hopsight/hopsight/internal/textfile"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 8_000_000

// maxValues bounds a document once its aliases are expanded.
const maxValues = 2_000_000

// Load reads and parses a file.
func Load(path string) (Value, error) {
	data, err := textfile.ReadFile(path, MaxSize)
	if err != nil {
		return Value{}, err
	}
	return Parse(path, data)
}

// Parse parses one YAML document. Errors start with name.
func Parse(name string, data []byte) (Value, error) {
	if len(data) > MaxSize {
		return Value{}, fmt.Errorf("%s: larger than the limit of %dMB", name, MaxSize/1_000_000)
	}
	text := textfile.Clean(data)
	if err := checkCharacters(name, text); err != nil {
		return Value{}, err
	}
	root, err := parseIndented(name, text)
	if err != nil {
		return Value{}, err
	}
	budget := maxValues
	if at := overspend(root, &budget, map[*yaml.Node]bool{}); at != nil {
		return Value{}, fmt.Errorf("%s line %d: an alias holds itself, or the file expands to over %d values", name, at.Line, maxValues)
	}
	return Value{file: name}.child(root, ""), nil
}

func checkCharacters(name string, text []byte) error {
	if bytes.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s: binary data, not YAML text", name)
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			return fmt.Errorf("%s line %d: not valid UTF-8: save the file in that encoding", name, number)
		}
		if bytes.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' }) {
			return fmt.Errorf("%s line %d: holds a control character", name, number)
		}
	}
	return nil
}

var indentation = regexp.MustCompile(`(?m)^[ \t\x{a0}]*(-[ \t\x{a0}]+)*`)

// parseIndented takes the tabs that YAML forbids in indentation to be the
// first of the usual widths under which the text parses.
func parseIndented(name string, text []byte) (*yaml.Node, error) {
	text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" ")) // pasted from a web page
	root, first := parseDocument(name, text)
	if first == nil || !bytes.ContainsRune(text, '\t') {
		return root, first
	}
	first = nil
	for _, width := range []int{2, 4, 8} {
		root, err := parseDocument(name, indentation.ReplaceAllFunc(text, func(indent []byte) []byte {
			return expandTabs(indent, width)
		}))
		if err == nil {
			return root, nil
		}
		if first == nil {
			first = fmt.Errorf("%w (the file has tabs: indent with spaces)", err)
		}
	}
	return nil, first
}

func expandTabs(indent []byte, width int) []byte {
	var out []byte
	for _, c := range indent {
		if c == '\t' {
			out = append(out, strings.Repeat(" ", width-len(out)%width)...)
		} else {
			out = append(out, c)
		}
	}
	return out
}

func parseDocument(name string, text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	dec := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		err := dec.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Line: 1}, nil
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, text, err)
		case len(doc.Content) == 0 || doc.Content[0].Tag == nullTag:
		case root != nil:
			return nil, fmt.Errorf("%s line %d: a second YAML document starts here: keep to one", name, doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	plainerCauses = strings.NewReplacer(
		"did not find expected key", "wrong indentation or a stray character",
		"did not find expected '-' indicator", "wrong indentation in a list",
		"mapping values are not allowed in this context", "a colon in the wrong place: check the indentation, or quote the value",
	)
)

// syntaxError finds the line itself, as the first at which the text fails in
// the same way: the library often names the start of the enclosing block.
func syntaxError(name string, text []byte, err error) error {
	lines := bytes.SplitAfter(bytes.TrimRight(text, "\n"), []byte("\n"))
	low, high := 1, len(lines)
	for low < high {
		mid := (low + high) / 2
		dec := yaml.NewDecoder(bytes.NewReader(bytes.Join(lines[:mid], nil)))
		var failure error
		for failure == nil {
			failure = dec.Decode(new(yaml.Node))
		}
		if failure.Error() == err.Error() {
			high = mid
		} else {
			low = mid + 1
		}
	}
	return fmt.Errorf("%s line %d: not valid YAML: %s", name, low, plainerCauses.Replace(libraryPrefix.ReplaceAllString(err.Error(), "")))
}

// overspend walks the document through its aliases, and returns the node at
// which the budget ran out or a cycle closed.
func overspend(n *yaml.Node, budget *int, open map[*yaml.Node]bool) *yaml.Node {
	if *budget--; *budget < 0 || open[n] {
		return n
	}
	if n.Kind == yaml.AliasNode {
		open[n] = true
		defer delete(open, n)
		if overspend(n.Alias, budget, open) != nil {
			return n
		}
	}
	for _, child := range n.Content {
		if at := overspend(child, budget, open); at != nil {
			return at
		}
	}
	return nil
}
