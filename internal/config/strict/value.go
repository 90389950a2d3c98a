package strict

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// Value is one value of a document, which knows where it stands.
type Value struct {
	file, key string
	line      int
	node      *yaml.Node
}

// Reader takes a value into the program's own variables.
type Reader = func(Value) error

// Fields gives the reader of each key that a mapping may have.
type Fields map[string]Reader

func (v Value) child(n *yaml.Node, key string) Value {
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return Value{file: v.file, key: key, line: line, node: n}
}

// File returns the name of the file that holds the value.
func (v Value) File() string { return v.file }

// Line returns the value's line, counting from 1.
func (v Value) Line() int { return v.line }

// IsMap reports whether the value is a mapping.
func (v Value) IsMap() bool { return v.node.Kind == yaml.MappingNode }

// IsList reports whether the value is a list.
func (v Value) IsList() bool { return v.node.Kind == yaml.SequenceNode }

// IsEmpty reports whether the value was left out.
func (v Value) IsEmpty() bool { return v.node.Tag == nullTag }

// Errorf returns an error that starts with the file, the line and the key.
func (v Value) Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if v.key == "" {
		return fmt.Errorf("%s line %d: %w", v.file, v.line, err)
	}
	return fmt.Errorf("%s line %d: %s: %w", v.file, v.line, v.key, err)
}

func (v Value) wrongKind(want string) error {
	switch {
	case v.IsMap():
		return v.Errorf("expected %s, found keys and values", want)
	case v.IsList():
		return v.Errorf("expected %s, found a list", want)
	case v.IsEmpty():
		return v.Errorf("has no value")
	}
	return v.Errorf("expected %s, found %.60q", want, v.node.Value)
}

// Text returns a scalar as it was written, without space around it.
func (v Value) Text() (string, error) {
	if v.node.Kind != yaml.ScalarNode || v.IsEmpty() {
		return "", v.wrongKind("a single value")
	}
	return strings.TrimSpace(v.node.Value), nil
}

// List reads each item of a list. An empty value is an empty list.
func (v Value) List(read Reader) error {
	if !v.IsList() && !v.IsEmpty() {
		return v.wrongKind(`a list, with "- " before each item`)
	}
	for _, item := range v.node.Content {
		if err := read(v.child(item, v.key)); err != nil {
			return err
		}
	}
	return nil
}

// Entries reads each key and value of a mapping in file order, and then those
// merged in with "<<". An empty value is an empty mapping.
func (v Value) Entries(read func(name string, key, value Value) error) error {
	return v.entries(map[string]bool{}, read)
}

func (v Value) entries(taken map[string]bool, read func(name string, key, value Value) error) error {
	if !v.IsMap() && !v.IsEmpty() {
		return v.wrongKind(`"key: value" pairs`)
	}
	var merged []Value
	names := Unique[string]{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := v.child(pair[0], v.key)
		name, err := key.Text()
		if err != nil {
			return err
		}
		value := v.child(pair[1], name)
		if err := names.Add(key, name, "key %q", name); err != nil {
			return err
		}
		if key.node.Tag == mergeTag {
			merged = v.mergeSources(value)
		} else if !taken[name] {
			taken[name] = true
			if err := read(name, key, value); err != nil {
				return err
			}
		}
	}
	for _, source := range merged {
		if err := source.entries(taken, read); err != nil {
			return err
		}
	}
	return nil
}

func (v Value) mergeSources(value Value) []Value {
	if !value.IsList() {
		return []Value{value}
	}
	var sources []Value
	for _, item := range value.node.Content {
		sources = append(sources, v.child(item, v.key))
	}
	return sources
}

// Map reads a mapping that has only the given keys, and all the required ones.
func (v Value) Map(fields Fields, required ...string) error {
	seen := map[string]bool{}
	err := v.Entries(func(name string, key, value Value) error {
		read, ok := fields[name]
		if !ok {
			return key.UnknownKey(slices.Sorted(maps.Keys(fields)))
		}
		seen[name] = true
		return read(value)
	})
	for _, name := range required {
		if err == nil && !seen[name] {
			err = v.Errorf("%q is missing", name)
		}
	}
	return err
}

// UnknownKey returns the error for a key that is none of the known ones.
func (v Value) UnknownKey(known []string) error {
	name := v.node.Value
	if before, _, glued := strings.Cut(name, ":"); glued && slices.Contains(known, before) {
		return v.Errorf("unknown key %.60q: put a space after the colon", name)
	}
	nearest, near := Nearest(name, known)
	if near {
		return v.Errorf("unknown key %.60q: did you mean %q?", name, nearest)
	}
	return v.Errorf("unknown key %.60q: the nearest is %q, of %s", name, nearest, strings.Join(known, ", "))
}

// Unique finds things that were given twice. It holds the line of each.
type Unique[K comparable] map[K]int

// Add returns an error at v if k was added before. The format names the thing.
func (u Unique[K]) Add(v Value, k K, format string, args ...any) error {
	if line, ok := u[k]; ok {
		return v.Errorf("duplicate %s: it is also on line %d", fmt.Sprintf(format, args...), line)
	}
	u[k] = v.line
	return nil
}
