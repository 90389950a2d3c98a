// Package configdb reads and patches SONiC's configuration database, as it is
// saved in config_db.json or dumped from Redis.
package configdb

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The tables that hopsight reads.
const (
	DTel          = "DTEL"
	ReportSession = "DTEL_REPORT_SESSION"
	INTSession    = "DTEL_INT_SESSION"
	QueueReport   = "DTEL_QUEUE_REPORT"
	Event         = "DTEL_EVENT"
	MirrorSession = "MIRROR_SESSION"
	MirrorSample  = "PORT_MIRROR_SAMPLE"
	Policer       = "POLICER"
	ACLTable      = "ACL_TABLE"
	ACLTableType  = "ACL_TABLE_TYPE"
	ACLRule       = "ACL_RULE"
	Port          = "PORT"
	LAG           = "PORTCHANNEL"
)

// TelemetryTables lists the tables of DTel and Everflow, each after those that
// its entries refer to.
var TelemetryTables = []string{
	DTel, ReportSession, INTSession, QueueReport, Event, Policer, MirrorSession, MirrorSample, ACLTableType, ACLTable, ACLRule,
}

// DB is one switch's configuration.
type DB struct {
	// File is the name that errors start with.
	File   string
	Tables map[string]Table
	// Repeats lists what the file gave twice. SONiC keeps the last.
	Repeats []Repeat
	// Partial says that the DB is a patch with no switch under it, so that
	// what it refers to may exist all the same.
	Partial bool

	lines map[string]int
	// foreign holds top-level values that are not tables, so that they
	// are written back.
	foreign map[string]any
}

// Repeat is a table, an entry or a field that a file gives twice.
type Repeat struct {
	Table, Key, Field string
	Line              int
}

// Table holds entries by key.
type Table map[string]Entry

// Entry holds fields, with their values as JSON gave them.
type Entry map[string]any

// Line returns the line on which an entry starts, or its table if key is
// empty. It is 0 if not known.
func (db *DB) Line(table, key string) int { return db.lines[Key(table, key)] }

// Key returns the name of an entry in Redis, or of the table if key is empty.
func Key(table, key string) string {
	if key == "" {
		return table
	}
	return table + "|" + key
}

// Has reports whether an entry exists.
func (db *DB) Has(table, key string) bool {
	_, ok := db.Tables[table][key]
	return ok
}

// Set adds or replaces an entry.
func (db *DB) Set(table, key string, e Entry) {
	if db.Tables[table] == nil {
		db.Tables[table] = Table{}
	}
	db.Tables[table][key] = e
}

// Delete removes an entry, and its table with the last one, as Redis does.
func (db *DB) Delete(table, key string) {
	if db.Has(table, key) {
		delete(db.Tables[table], key)
		if len(db.Tables[table]) == 0 {
			delete(db.Tables, table)
		}
	}
}

// Clone returns a copy in which entries can be set and deleted. The entries
// themselves are shared.
func (db *DB) Clone() *DB {
	clone := *db
	clone.Tables = make(map[string]Table, len(db.Tables))
	for name, table := range db.Tables {
		clone.Tables[name] = maps.Clone(table)
	}
	return &clone
}

// MarshalJSON writes the nested form of config_db.json.
func (db *DB) MarshalJSON() ([]byte, error) {
	all := map[string]any{}
	maps.Copy(all, db.foreign)
	for name, table := range db.Tables {
		all[name] = table
	}
	return json.Marshal(all)
}

// Keys returns the keys in order, Ethernet4 before Ethernet12.
func (t Table) Keys() []string { return slices.SortedFunc(maps.Keys(t), compareKeys) }

func compareKeys(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), len(a)-len(b), strings.Compare(a, b))
}

// Fields returns the names of the fields in order, without the placeholder
// that Redis needs for an entry that has none.
func (e Entry) Fields() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e)), func(name string) bool { return name == "NULL" })
}

// Has reports whether a field is there.
func (e Entry) Has(field string) bool {
	_, ok := e[field]
	return ok
}

// Text returns a field as orchagent gets it, or "" if it is not there. SONiC
// loads the file with Python, so JSON's true arrives as "True".
func (e Entry) Text(field string) string {
	if !e.Has(field) {
		return ""
	}
	return text(e[field])
}

func text(value any) string {
	switch v := value.(type) {
	case nil:
		return "None"
	case bool:
		if v {
			return "True"
		}
		return "False"
	case []any:
		items := make([]string, len(v))
		for i, item := range v {
			items[i] = text(item)
		}
		return strings.Join(items, ",")
	}
	return fmt.Sprint(value)
}

// List returns the items of a list, or of text joined by commas.
func (e Entry) List(field string) []string {
	if text := e.Text(field); text != "" {
		return strings.Split(text, ",")
	}
	return nil
}

// Upper returns the entry with its field names in capitals, as ACLs and
// policers are read.
func (e Entry) Upper() Entry {
	upper := make(Entry, len(e))
	for _, name := range e.Fields() {
		upper[strings.ToUpper(name)] = e[name]
	}
	return upper
}

// ListOf returns the value of a field that is a list.
func ListOf(items []string) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}
