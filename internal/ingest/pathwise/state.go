package pathwise

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

const pathsHeading = "hopsight paths 1: source hops hash node in out"

// SavePaths writes the path table as text, a step to a line, so that a
// collector that starts again need not wait for the nodes' announcements.
func (c *Collector) SavePaths(w io.Writer) error {
	out := bufio.NewWriter(w)
	_, _ = fmt.Fprintln(out, pathsHeading) // a bufio.Writer keeps its error for Flush
	keys := slices.SortedFunc(maps.Keys(c.paths.steps), func(a, b stepKey) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.hops, b.hops), cmp.Compare(a.hash, b.hash))
	})
	for _, key := range keys {
		if s, ok := c.paths.find(key, c.now); ok {
			_, _ = fmt.Fprintln(out, key.source, key.hops-1, s.before, s.node, s.in, s.out)
		}
	}
	return out.Flush()
}

// RestorePaths adds what SavePaths wrote. On an error the lines before it stay.
func (c *Collector) RestorePaths(r io.Reader) error {
	lines := bufio.NewScanner(r)
	if !lines.Scan() || lines.Text() != pathsHeading {
		return cmp.Or(lines.Err(), errors.New("line 1: not a table of paths"))
	}
	for number := 2; lines.Scan(); number++ {
		var s wire.Step
		var id uint32
		if _, err := fmt.Sscanln(lines.Text(), &s.Source, &s.Hops, &s.Path, &id, &s.In, &s.Out); err != nil {
			return fmt.Errorf("line %d: want six numbers: %w", number, err)
		}
		if s.Hops >= wire.MaxHops {
			return fmt.Errorf("line %d: a path has at most %d hops", number, wire.MaxHops)
		}
		c.step(id, &s)
	}
	return lines.Err()
}
