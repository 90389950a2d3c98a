package local

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/hopsight/hopsight/internal/model"
)

const catalogueName = "catalogue.db"

// catalogueFormat is SQLite's user_version. It goes up when an older release
// would misread the folder, and the folder is then refused by that release.
const catalogueFormat = 1

// Times are nanoseconds since the Unix epoch.
const catalogueSchema = `
CREATE TABLE segments (
	id INTEGER PRIMARY KEY, kind TEXT NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
	step_ns INTEGER NOT NULL, level INTEGER NOT NULL, rows INTEGER NOT NULL, bytes INTEGER NOT NULL,
	footer_crc INTEGER NOT NULL
) STRICT;
CREATE TABLE incidents (
	id TEXT PRIMARY KEY, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, open INTEGER NOT NULL, json TEXT NOT NULL
) STRICT;
CREATE INDEX incidents_by_end ON incidents (end_ns, start_ns);
CREATE TABLE recent_windows (
	slo TEXT NOT NULL, start_ns INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (start_ns, slo)
) STRICT, WITHOUT ROWID;
CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT;`

// catalogue is the SQLite database.
type catalogue struct {
	path string
	db   *sql.DB
}

// change is one transaction.
type change struct {
	add, remove []*segment
	incidents   []*savedIncident
	// dropIncidents, if set, removes the closed incidents that ended before it.
	dropIncidents *model.Time
	putWindows    []*recentWindow
	dropWindows   []*recentWindow
	values        map[string][]byte
}

func (c *change) set(name string, value []byte) {
	if c.values == nil {
		c.values = map[string][]byte{}
	}
	c.values[name] = value
}

func (c *change) empty() bool {
	return len(c.add)+len(c.remove)+len(c.incidents)+len(c.putWindows)+len(c.dropWindows)+len(c.values) == 0 &&
		c.dropIncidents == nil
}

// openCatalogue reports whether the database is new. The caller then creates it.
func openCatalogue(dir string) (c *catalogue, fresh bool, err error) {
	path, err := filepath.Abs(filepath.Join(dir, catalogueName))
	if err != nil {
		return nil, false, err
	}
	if _, err := os.Stat(path); err != nil {
		// SQLite would make it readable by all.
		if err := os.WriteFile(path, nil, fileMode); err != nil {
			return nil, false, err
		}
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{
		"_pragma": {"busy_timeout(10000)", "synchronous(FULL)", "journal_size_limit(1048576)", "wal_autocheckpoint(256)"},
	}.Encode()}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, false, err
	}
	c = &catalogue{path, db}
	var format int
	if err = db.QueryRow("PRAGMA user_version").Scan(&format); err == nil && format > catalogueFormat {
		err = fmt.Errorf("%w, in format %d where this one reads up to %d: upgrade, or use another folder",
			ErrNewer, format, catalogueFormat)
	}
	if err != nil {
		c.close()
		return nil, false, err
	}
	return c, format == 0, nil
}

// create makes the tables and fills them in one transaction, so that a crash
// cannot leave a catalogue that disowns the segments beside it.
func (c *catalogue) create(first *change) error {
	if _, err := c.db.Exec("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return c.transact(fmt.Sprintf("%s PRAGMA user_version = %d;", catalogueSchema, catalogueFormat), first)
}

func (c *catalogue) close() { _ = c.db.Close() }

func (c *catalogue) apply(ch *change) error {
	if ch.empty() {
		return nil
	}
	return c.transact("", ch)
}

func (c *catalogue) transact(before string, ch *change) error {
	tx, err := c.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	exec := func(query string, args ...any) {
		if err == nil && query != "" {
			_, err = tx.Exec(query, args...)
		}
	}
	exec(before)
	for _, g := range ch.remove {
		exec("DELETE FROM segments WHERE id = ?", g.id)
	}
	for _, g := range ch.add {
		exec("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
			g.id, g.layout.name, g.Start, g.End, g.Step, g.Level, g.rows, g.bytes, g.footer)
	}
	for _, in := range ch.incidents {
		exec("REPLACE INTO incidents VALUES (?, ?, ?, ?, ?)", in.id, in.Start, in.End, in.open, string(in.json))
	}
	if ch.dropIncidents != nil {
		exec("DELETE FROM incidents WHERE end_ns < ? AND NOT open", *ch.dropIncidents)
	}
	for _, w := range ch.putWindows {
		exec("REPLACE INTO recent_windows VALUES (?, ?, ?)", w.SLO, w.Start, string(w.json))
	}
	for _, w := range ch.dropWindows {
		exec("DELETE FROM recent_windows WHERE start_ns = ? AND slo = ?", w.Start, w.SLO)
	}
	for name, value := range ch.values {
		exec("REPLACE INTO state VALUES (?, coalesce(?, x''))", name, value)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// each calls visit for every row of a query, after scanning it into columns.
func (c *catalogue) each(ctx context.Context, query string, args, columns []any, visit func() error) error {
	rows, err := c.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (c *catalogue) segments() (all []*segment, lastID int64, err error) {
	var g segment
	var name string
	err = c.each(context.Background(),
		"SELECT id, kind, start_ns, end_ns, step_ns, level, rows, bytes, footer_crc FROM segments ORDER BY id", nil,
		[]any{&g.id, &name, &g.Start, &g.End, &g.Step, &g.Level, &g.rows, &g.bytes, &g.footer},
		func() error {
			// A table that a later release added is left alone.
			if g.layout = layoutNamed(name); g.layout != nil {
				all = append(all, new(g))
			}
			return nil
		})
	return all, g.id, err
}

// value returns nil if there is no such state.
func (c *catalogue) value(name string) (value []byte, err error) {
	err = c.db.QueryRow("SELECT value FROM state WHERE name = ?", name).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return value, err
}

func (c *catalogue) jsonValue(name string, v any) error {
	value, err := c.value(name)
	if err != nil || len(value) == 0 {
		return err
	}
	return json.Unmarshal(value, v)
}

var errInconsistent = errors.New("its integrity check failed")

func (c *catalogue) check() error {
	var verdict string
	if err := c.db.QueryRow("PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return errInconsistent
	}
	return nil
}

func (c *catalogue) bytes() (total uint64) {
	for _, suffix := range []string{"", "-wal"} {
		if info, err := os.Stat(c.path + suffix); err == nil {
			total += uint64(info.Size())
		}
	}
	return total
}

func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return sqlite3.SQLITE_OK
}

func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || sqliteCode(err) == sqlite3.SQLITE_FULL
}

func isCorrupt(err error) bool {
	code := sqliteCode(err)
	return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || errors.Is(err, errInconsistent)
}
