package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The reserve is a file that is deleted at the start, so that SQLite has room
// to open the catalogue on a disk that has filled up.
const (
	reserveName  = "reserve"
	reserveBytes = 128 << 10
)

// asideSuffix marks a file that is kept for the operator and never read.
const asideSuffix = ".damaged"

// restore brings the store to where the last commit left it.
func (s *Store) restore() error {
	reserve := filepath.Join(s.dir, reserveName)
	_ = os.Remove(reserve)
	defer func() { _ = os.WriteFile(reserve, make([]byte, reserveBytes), fileMode) }()

	err := s.loadCatalogue()
	if isCorrupt(err) {
		err = s.replaceCatalogue(err)
	}
	if err != nil {
		return err
	}
	for _, g := range s.segments {
		if info, err := os.Stat(g.path(s.dir)); err != nil {
			s.noteDamage(g, err)
		} else if info.Size() != g.bytes {
			s.noteDamage(g, errChanged)
		}
	}
	if err := s.sweep(); err != nil {
		return err
	}
	s.writeList()
	return nil
}

func (s *Store) loadCatalogue() error {
	c, fresh, err := openCatalogue(s.dir)
	if err != nil {
		return err
	}
	s.catalogue = c
	if fresh {
		err = s.createCatalogue()
	} else {
		err = c.check()
	}
	if err != nil {
		return err
	}
	if s.segments, s.lastID, err = c.segments(); err != nil {
		return err
	}
	return errors.Join(s.windows.load(c), c.jsonValue(gapsKey, &s.gaps), c.jsonValue(lastIncidentKey, &s.lastIncident))
}

// replaceCatalogue puts a damaged catalogue aside and makes another.
func (s *Store) replaceCatalogue(damage error) error {
	if s.catalogue != nil {
		s.catalogue.close()
	}
	path := filepath.Join(s.dir, catalogueName)
	aside := path + "." + time.Now().UTC().Format("20060102T150405") + asideSuffix
	if err := os.Rename(path, aside); err != nil {
		return err
	}
	_ = os.Rename(path+"-wal", aside+"-wal")
	_ = os.Remove(path + "-shm")
	_ = s.setFault("The catalogue in %s was damaged (%s) and has been put aside. The rows are whole, but earlier incidents are lost.", damage)
	return s.loadCatalogue()
}

// createCatalogue lists the segments that are already there, as they are
// when a catalogue was lost.
func (s *Store) createCatalogue() error {
	first := &change{}
	replaced := map[int64]bool{}
	err := s.eachFile(func(g *segment, suffix string) error {
		if suffix != "" {
			return nil
		}
		switch err := g.describeFrom(s.dir); {
		case errors.Is(err, ErrNewer):
			return fmt.Errorf("%s: %w", g.name(), err)
		case err != nil:
			s.options.Warn(fmt.Sprintf("The segment %s cannot be read (%v) and has been put aside.", g.name(), err))
			return os.Rename(g.path(s.dir), g.path(s.dir)+asideSuffix)
		}
		first.add = append(first.add, g)
		for _, id := range g.Replaces {
			replaced[id] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	first.add = slices.DeleteFunc(first.add, func(g *segment) bool { return replaced[g.id] })
	if len(first.add) > 0 {
		s.options.Warn(fmt.Sprintf("The catalogue in %s was made again from the segments.", s.dir))
	}
	return s.catalogue.create(first)
}

// describeFrom fills in g from its file.
func (g *segment) describeFrom(dir string) error {
	file, err := os.Open(g.path(dir))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	g.bytes = info.Size()
	if g.footer, err = footerChecksum(file, g.bytes); err != nil {
		return err
	}
	r, err := readSegment(file, g, nil)
	if err != nil {
		return err
	}
	g.rows = r.parquet.NumRows()
	text, _ := r.parquet.Lookup(summaryKey)
	return json.Unmarshal([]byte(text), &g.summary)
}

// sweep deletes what a crash left: files that were never committed, and files
// whose removal was.
func (s *Store) sweep() error {
	listed, missing := map[string]bool{}, false
	for _, g := range s.segments {
		listed[g.name()] = true
		missing = missing || errors.Is(g.damage, os.ErrNotExist)
	}
	return s.eachFile(func(g *segment, suffix string) error {
		switch unlisted := suffix == "" && !listed[g.name()]; {
		case unlisted && missing:
			// No crash does this. The catalogue may be older than the files,
			// as in a copy of a live folder, and this the only home of its rows.
			s.options.Warn(fmt.Sprintf("The segment %s is not in the catalogue and has been put aside.", g.name()))
			return os.Rename(g.path(s.dir), g.path(s.dir)+asideSuffix)
		case unlisted || suffix == unfinishedSuffix || suffix == retiredSuffix:
			return os.Remove(g.path(s.dir) + suffix)
		}
		return nil
	})
}

// eachFile visits the files that are named as segments are, with what follows
// the name. Anything else in the folder is not ours.
func (s *Store) eachFile(visit func(g *segment, suffix string) error) error {
	for _, l := range layouts {
		entries, err := os.ReadDir(filepath.Join(s.dir, l.name))
		if err != nil {
			return err
		}
		for _, e := range entries {
			digits, suffix, found := strings.Cut(e.Name(), segmentSuffix)
			id, err := strconv.ParseInt(digits, 10, 64)
			if g := (&segment{layout: l, id: id}); found && err == nil && filepath.Base(g.path(s.dir))+suffix == e.Name() {
				if err := visit(g, suffix); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
