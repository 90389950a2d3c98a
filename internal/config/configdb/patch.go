package configdb

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/hopsight/hopsight/internal/textfile"
)

// Operation is one step of a JSON patch (RFC 6902), which is what SONiC's
// "config apply-patch" takes.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

var escape = strings.NewReplacer("~", "~0", "/", "~1").Replace

// Diff returns the patch that turns the telemetry tables of one DB into those
// of another. Nothing is added before what it refers to, or removed after it.
func Diff(from, to *DB) []Operation {
	changes, removals := []Operation{}, []Operation{}
	for _, name := range TelemetryTables {
		old, had := from.Tables[name]
		now, has := to.Tables[name]
		switch {
		case has && !had:
			changes = append(changes, Operation{"add", "/" + name, now})
			continue
		case had && !has:
			// SONiC refuses to leave a table empty, so it goes whole. The test,
			// which ends up first, saves entries that were added since.
			removals = append(removals, Operation{"remove", "/" + name, nil}, Operation{"test", "/" + name, old})
			continue
		}
		for _, key := range now.Keys() {
			path := "/" + name + "/" + escape(key)
			if was, ok := old[key]; !ok {
				changes = append(changes, Operation{"add", path, now[key]})
			} else if !reflect.DeepEqual(was, now[key]) {
				changes = append(changes, Operation{"replace", path, now[key]})
			}
		}
		for _, key := range old.Keys() {
			if !to.Has(name, key) {
				removals = append(removals, Operation{"remove", "/" + name + "/" + escape(key), nil})
			}
		}
	}
	slices.Reverse(removals)
	return append(changes, removals...)
}

// Patched returns what a JSON patch makes of the DB. Errors start with file.
func (db *DB) Patched(file string, data []byte) (*DB, error) {
	text := textfile.Clean(data)
	if err := checkSyntax(file, text); err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, fmt.Errorf("%s: not a JSON patch, which is a list of op, path and value: %w", file, err)
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = MaxSize
	if db.Partial {
		options.EnsurePathExistsOnAdd, options.AllowMissingPathOnRemove = true, true
		patch = slices.DeleteFunc(patch, func(op jsonpatch.Operation) bool { return op.Kind() == "test" })
		for _, op := range patch {
			if op.Kind() == "replace" {
				op["op"] = new(json.RawMessage(`"add"`))
			}
		}
	}
	doc, err := json.Marshal(db)
	if err == nil {
		doc, err = patch.ApplyWithOptions(doc, options)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the patch does not fit %s: %w", file, db.File, err)
	}
	if len(doc) == 0 || doc[0] != '{' {
		return nil, fmt.Errorf("%s: the patch leaves no object of tables", file)
	}
	patched, err := Parse(file+", once applied,", doc)
	if err != nil {
		return nil, err
	}
	patched.File, patched.Partial, patched.lines = db.File, db.Partial, nil
	patched.Repeats = append(patched.Repeats, db.Repeats...)
	return patched, nil
}
