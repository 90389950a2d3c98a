package clickhouse

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// needed is what a release's defaults, or a user's profile, must not change.
var needed = map[string]string{
	// A receipt must follow its rows, and a batch is large enough as it is.
	"async_insert": "0",
	// A cached answer is an old one.
	"use_query_cache": "0",
	// At a limit, a query must fail and not return what it has so far.
	"read_overflow_mode": "throw", "result_overflow_mode": "throw", "timeout_overflow_mode": "throw", "group_by_overflow_mode": "throw",
	"sort_overflow_mode": "throw", "set_overflow_mode": "throw", "distinct_overflow_mode": "throw",
	// An hour of rows may be past the 50 GB that a server drops by default.
	"max_partition_size_to_drop": "0", "max_table_size_to_drop": "0",
}

// chooseSettings overrides only what differs, as a server refuses a setting that it does not know.
func (s *shard) chooseSettings(ctx context.Context) error {
	type setting struct{ name, value string }
	sql := "SELECT name, value FROM system.settings WHERE name IN ('" + strings.Join(slices.Sorted(maps.Keys(needed)), "', '") + "')"
	found, err := rowsOf(ctx, s, request{sql: sql, plain: true}, func(b *block, s *setting) { text(b, "name", &s.name); text(b, "value", &s.value) })
	if err != nil {
		return err
	}
	// Whatever answers everything with an empty 200 would seem to store every row.
	if len(found) == 0 {
		return &Error{s.host, true, errors.New("it gave an empty answer, so it is not ClickHouse's HTTP port")}
	}
	overrides := url.Values{}
	for _, setting := range found {
		if value := needed[setting.name]; value != setting.value {
			overrides.Set(setting.name, value)
		}
	}
	s.settings.Store(&overrides)
	return nil
}
