package local

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// listName is the copy of the catalogue's segment list for other programs.
const listName = "segments.csv"

func (s *Store) newSegment(l *layout) *segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	return &segment{layout: l, id: s.lastID}
}

// commit applies a change on disk and then in memory, where also runs under
// the same lock. If it fails, the new segments are deleted.
func (s *Store) commit(c *change, also func()) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	if err := s.catalogue.apply(c); err != nil {
		s.discard(c.add)
		return err
	}
	s.mu.Lock()
	for _, g := range c.remove {
		g.retired = true
		g.readers++
	}
	s.segments = append(slices.DeleteFunc(s.segments, func(g *segment) bool { return g.retired }), c.add...)
	if also != nil {
		also()
	}
	s.mu.Unlock()

	if len(c.add)+len(c.remove) > 0 {
		s.writeList()
	}
	for _, g := range c.remove {
		// A scan may still want the file, but a glob must not find it.
		_ = os.Rename(g.path(s.dir), g.path(s.dir)+retiredSuffix)
	}
	s.release(c.remove)
	return nil
}

// release ends one use of each segment, and deletes those that are done with.
func (s *Store) release(segments []*segment) {
	var unused []*segment
	s.mu.Lock()
	for _, g := range segments {
		if g.readers--; g.readers == 0 && g.retired {
			unused = append(unused, g)
		}
	}
	s.mu.Unlock()
	s.discard(unused)
}

// discard deletes files that the catalogue does not list. The next start
// deletes any that are left.
func (s *Store) discard(segments []*segment) {
	for _, g := range segments {
		_ = os.Remove(g.path(s.dir))
		_ = os.Remove(g.path(s.dir) + retiredSuffix)
	}
}

func (s *Store) openSegment(g *segment, paths pathCache) (*segmentReader, error) {
	file, err := os.Open(g.path(s.dir))
	if errors.Is(err, fs.ErrNotExist) {
		file, err = os.Open(g.path(s.dir) + retiredSuffix)
	}
	if err != nil {
		return nil, err
	}
	return readSegment(file, g, paths)
}

// writeList replaces the list in one step, so that a reader who goes by it
// never sees a merge's inputs together with its output.
func (s *Store) writeList() {
	s.mu.Lock()
	segments := slices.DeleteFunc(slices.Clone(s.segments), func(g *segment) bool { return g.damage != nil })
	s.mu.Unlock()
	list := bytes.NewBufferString("kind,file,start_time,end_time,rows,bytes\n")
	for _, g := range segments {
		fmt.Fprintf(list, "%s,%s,%s,%s,%d,%d\n", g.layout.name, g.name(),
			g.Start.UTC().Format(time.RFC3339Nano), g.End.UTC().Format(time.RFC3339Nano), g.rows, g.bytes)
	}
	path := filepath.Join(s.dir, listName)
	err := os.WriteFile(path+unfinishedSuffix, list.Bytes(), fileMode)
	if err == nil {
		err = os.Rename(path+unfinishedSuffix, path)
	}
	_ = s.setFault("The list of segments for other programs in %s is out of date: %s.", err)
}
