package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// schemaVersion is raised with each change to the tables.
const schemaVersion = 1

// A row is filed under the second of its tick, which is how the analyzer reads
// it. Questions go by its span, so lag says how far apart the two can be: 0
// within nearSeconds, 1 within farSeconds, and 2 for any distance.
const (
	nearSeconds = 4
	farSeconds  = 180
)

// stored is the hour in which the server took a row. Nothing is ever added to
// a past hour, however late a collector is, so one can be replaced by its roll-up.
const storedColumn = "stored UInt32 DEFAULT toUInt32(intDiv(toUInt32(now()), 3600))"

func within(seconds int) string {
	return fmt.Sprintf("start_ns >= tick - %[1]d000000000 AND end_ns <= tick + %[1]d000000000", seconds)
}

func columnList(b *block) string {
	var columns []string
	for _, c := range b.columns {
		columns = append(columns, c.name+" "+c.kind)
	}
	return strings.Join(columns, ", ")
}

// create returns the statement that makes a table of records. Should a row ever
// be stored twice, the engine merges the two, as they have the same stamp.
func (l *layout) create(name string) string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS {db}.%s (%s, %s, slot Int64 DEFAULT intDiv(tick, 1000000000), "+
		"lag UInt8 DEFAULT multiIf(%s, 0, %s, 1, 2)) ENGINE = ReplacingMergeTree PARTITION BY stored ORDER BY (lag, slot, writer, batch, seq)",
		name, columnList(l.shape), storedColumn, within(nearSeconds), within(farSeconds))
}

func schema() []string {
	var all []string
	for _, l := range recordTables {
		all = append(all, l.create(l.name))
	}
	const versioned = "CREATE TABLE IF NOT EXISTS {db}.%s (%s, %s) ENGINE = ReplacingMergeTree(%s) PARTITION BY stored ORDER BY (%s)"
	return append(all,
		fmt.Sprintf(versioned, windows.name, columnList(windows.shape), storedColumn, "seq", "start_ns, slo"),
		fmt.Sprintf(versioned, incidents.name, columnList(incidents.shape), storedColumn, "seq", "id"),
		fmt.Sprintf(versioned, "batches", columnList(newBlock(receipt)), storedColumn, "batch", "until_ns, writer, batch"),
		"CREATE TABLE IF NOT EXISTS {db}.notes ("+columnList(newBlock(note))+") ENGINE = ReplacingMergeTree(version) ORDER BY name",
		"CREATE TABLE IF NOT EXISTS {db}.schema_version (version UInt64) ENGINE = ReplacingMergeTree ORDER BY version",
		fmt.Sprintf("INSERT INTO {db}.schema_version VALUES (%d)", schemaVersion))
}

func tableNames() []string {
	names := []string{"batches", "notes"}
	for _, l := range slices.Concat(recordTables, verdictTables) {
		names = append(names, l.name)
	}
	return names
}

// prepare makes what is missing of the schema. Any number of processes may do so at once.
func (s *shard) prepare(ctx context.Context) error {
	if s.ready.Load() {
		return nil
	}
	s.preparing.Lock()
	defer s.preparing.Unlock()
	if s.ready.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := s.chooseSettings(ctx); err != nil {
		return err
	}
	tables, err := rowsOf(ctx, s, request{sql: "SELECT name FROM system.tables WHERE database = '" + s.address.database + "'"},
		func(b *block, name *string) { text(b, "name", name) })
	var version uint64
	if err == nil && slices.Contains(tables, "schema_version") {
		version, err = s.number(ctx, request{sql: "SELECT max(version) FROM {db}.schema_version"})
	}
	switch {
	case err != nil:
		return err
	case version > schemaVersion:
		return &Error{s.host, true, fmt.Errorf("the database %s has schema %d, from a newer hopsight than this one, which knows %d",
			s.address.database, version, schemaVersion)}
	case version < schemaVersion || slices.ContainsFunc(tableNames(), func(name string) bool { return !slices.Contains(tables, name) }):
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	s.ready.Store(true)
	return nil
}

func (s *shard) create(ctx context.Context) error {
	// A user who was given a database need not have the right to make one.
	exists, err := s.number(ctx, request{sql: "SELECT count() FROM system.databases WHERE name = '" + s.address.database + "'"})
	if err != nil {
		return err
	}
	statements := schema()
	if exists == 0 {
		statements = slices.Insert(statements, 0, "CREATE DATABASE IF NOT EXISTS {db}")
	}
	for _, sql := range statements {
		// Old servers fail one of two who make the same thing at once.
		if err := s.exec(ctx, request{sql: sql}); err != nil {
			if pause(ctx, retryEvery); s.exec(ctx, request{sql: sql}) != nil {
				return err
			}
		}
	}
	return nil
}
