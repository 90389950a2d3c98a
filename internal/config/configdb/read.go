package configdb

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/textfile"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 64_000_000

// Load reads a file. See [Parse].
func Load(path string) (*DB, error) {
	data, err := textfile.ReadFile(path, MaxSize)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

var (
	tableName = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)
	namespace = regexp.MustCompile(`^(localhost|asic\d+)$`)
)

// Parse reads the nested form of config_db.json, or a flat dump whose keys are
// "TABLE|key". A JSON patch gives a partial DB of what the patch adds.
func Parse(file string, data []byte) (*DB, error) {
	text := textfile.Clean(data)
	if err := checkSyntax(file, text); err != nil {
		return nil, err
	}
	root := member{raw: bytes.TrimSpace(text)}
	root.valueLine = bytes.Count(text[:bytes.IndexByte(text, root.raw[0])], []byte("\n")) + 1
	db := &DB{File: file, Tables: map[string]Table{}, lines: map[string]int{}, foreign: map[string]any{}}
	if root.raw[0] == '[' {
		db.Partial = true
		return db.Patched(file, root.raw)
	}
	if !root.isObject() {
		return nil, db.errorf(root.valueLine, "expected an object of tables, as in config_db.json")
	}
	members := root.members()
	for _, m := range members {
		if err := db.readTop(m); err != nil {
			return nil, err
		}
	}
	for name := range db.Tables {
		if tableName.MatchString(name) || slices.Contains(TelemetryTables, strings.ToUpper(name)) {
			return db, nil
		}
	}
	switch {
	case len(members) == 0:
		return db, nil
	case namespace.MatchString(members[0].name):
		return nil, db.errorf(members[0].line, "%q is one part of a multi-ASIC dump: give one ASIC's file, such as config_db0.json", members[0].name)
	}
	return nil, db.errorf(members[0].line, "not a SONiC configuration: expected tables such as PORT, found %q", members[0].name)
}

func (db *DB) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s line %d: %s", db.File, line, fmt.Sprintf(format, args...))
}

// isRead says that hopsight depends on the shape of a table. The others only
// have to survive.
func isRead(table string) bool {
	return slices.Contains(TelemetryTables, table) || slices.Contains(switchTables, table)
}

func (db *DB) readTop(m member) error {
	if table, key, flat := strings.Cut(m.name, "|"); flat && (m.isObject() || isRead(table)) {
		if db.lines[table] == 0 {
			db.lines[table] = m.line
		}
		return db.readEntry(table, key, unwrap(m))
	}
	if !m.isObject() {
		if isRead(m.name) {
			return db.errorf(m.line, "%s: expected an object of entries", m.name)
		}
		db.foreign[m.name] = m.value()
		return nil
	}
	entries := m.members()
	if !isRead(m.name) && slices.ContainsFunc(entries, func(e member) bool { return !e.isObject() }) {
		db.foreign[m.name] = m.value()
		return nil
	}
	if db.Tables[m.name] != nil {
		db.Repeats = append(db.Repeats, Repeat{Table: m.name, Line: m.line})
	}
	db.Tables[m.name], db.lines[m.name] = Table{}, m.line
	for _, e := range entries {
		if err := db.readEntry(m.name, e.name, e); err != nil {
			return err
		}
	}
	return nil
}

// unwrap takes the fields out of {"type": "hash", "value": {...}}, which is
// how redis-dump writes them.
func unwrap(m member) member {
	if m.isObject() {
		for _, inner := range m.members() {
			if inner.name == "value" && inner.isObject() {
				inner.line = m.line
				return inner
			}
		}
	}
	return m
}

func (db *DB) readEntry(table, key string, m member) error {
	if !m.isObject() {
		return db.errorf(m.line, `%s: expected an object of fields, such as {"name": "value"}`, Key(table, key))
	}
	if db.Has(table, key) {
		db.Repeats = append(db.Repeats, Repeat{Table: table, Key: key, Line: m.line})
	}
	entry := Entry{}
	for _, field := range m.members() {
		if field.isObject() && slices.Contains(TelemetryTables, table) {
			return db.errorf(field.line, `%s: field %q holds an object: expected text or a list (a key with two parts is written "a|b")`, Key(table, key), field.name)
		}
		name, isList := strings.CutSuffix(field.name, "@")
		if entry.Has(name) {
			db.Repeats = append(db.Repeats, Repeat{Table: table, Key: key, Field: name, Line: field.line})
		}
		entry[name] = field.value()
		if isList {
			entry[name] = ListOf(entry.List(name))
		}
	}
	if entry.Text("NULL") == "NULL" {
		delete(entry, "NULL")
	}
	db.Set(table, key, entry)
	db.lines[Key(table, key)] = m.line
	return nil
}
