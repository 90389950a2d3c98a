package clickhouse

import (
	"context"
	"fmt"
	"time"
)

type storedNote struct {
	name, value string
	version     uint64
}

func note(b *block, n *storedNote) {
	text(b, "name", &n.name)
	text(b, "value", &n.value)
	number(b, "version", most, &n.version)
}

// Remember keeps a small value under a name, in place of any before it.
func (s *Store) Remember(ctx context.Context, name string, value []byte) error {
	s.mu.Lock()
	n := storedNote{name, string(value), s.nextVersion()}
	s.mu.Unlock()
	return onEach(ctx, s.shards[:1], func(ctx context.Context, sh *shard) error { return sh.remember(ctx, n) })
}

// Recall returns the values whose names begin with prefix, by name.
func (s *Store) Recall(ctx context.Context, prefix string) (values map[string]string, err error) {
	err = onEach(ctx, s.shards[:1], func(ctx context.Context, sh *shard) (err error) {
		values, err = sh.recall(ctx, prefix)
		return err
	})
	return values, err
}

func (s *shard) remember(ctx context.Context, n storedNote) error {
	b := newBlock(note)
	note(b.startRow(), &n)
	b.rows++
	return s.insert(ctx, newPiece("notes", b), "")
}

func (s *shard) recall(ctx context.Context, prefix string) (map[string]string, error) {
	sql := fmt.Sprintf("SELECT name, argMax(value, version), max(version) FROM {db}.notes WHERE substring(name, 1, %d) = %s GROUP BY name", len(prefix), quote(prefix))
	notes, err := rowsOf(ctx, s, request{sql: sql}, note)
	values := map[string]string{}
	for _, n := range notes {
		values[n.name] = n.value
	}
	return values, err
}

// nextVersion rises within a run, and from one run to the next.
func (s *Store) nextVersion() uint64 {
	s.version = max(s.version+1, uint64(time.Now().UnixNano()))
	return s.version
}
