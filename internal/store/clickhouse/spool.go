package clickhouse

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// maxMemoryBytes bounds the batches that are not on disk, and maxWaiting all of them.
	maxMemoryBytes = 256 << 20
	maxWaiting     = 1 << 20
	// A file is named by its place in the queue and its number of rows.
	spoolName = "%016x-%d.batch"
)

// spool is the queue of batches. One that is sent promptly never touches the disk.
type spool struct {
	dir      string
	maxBytes int64
	warn     func(string, error)

	mu            sync.Mutex
	queue         []*entry
	last          uint64
	memory, bytes int64
	shed          uint64
	shedSpan      model.Span
}

type entry struct {
	number, rows uint64
	span         model.Span
	// batch is nil once it is on disk.
	batch *batch
	size  int64
	// doubted says that an attempt to send it may have got some way.
	doubted, sending, gone bool
}

func openSpool(dir string, maxBytes int64, warn func(string, error)) (*spool, error) {
	s := &spool{dir: dir, maxBytes: maxBytes, warn: warn}
	if dir == "" {
		return s, nil
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("cannot make the spool: %w", err)
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the spool: %w", err)
	}
	for _, file := range files {
		e := &entry{}
		if _, err := fmt.Sscanf(file.Name(), spoolName, &e.number, &e.rows); err != nil {
			continue
		}
		if info, err := file.Info(); filepath.Ext(file.Name()) == ".tmp" {
			_ = os.Remove(filepath.Join(dir, file.Name()))
		} else if err == nil {
			// Batches go in order, so none after one that is new can have been on its way.
			e.size, e.doubted = info.Size(), len(s.queue) == 0
			s.queue, s.last, s.bytes = append(s.queue, e), e.number, s.bytes+e.size
		}
	}
	return s, nil
}

func (s *spool) path(e *entry) string {
	return filepath.Join(s.dir, fmt.Sprintf(spoolName, e.number, e.rows))
}

func (s *spool) add(b *batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	e := &entry{number: s.last, rows: b.Receipt.Records, span: b.Receipt.Clock, batch: b, size: b.size()}
	s.queue, s.memory = append(s.queue, e), s.memory+e.size
	for s.memory > maxMemoryBytes && s.shedOldest(func(e *entry) bool { return e.batch != nil }) != nil {
		continue
	}
}

// shedOldest gives up the oldest of some entries. The caller holds s.mu.
func (s *spool) shedOldest(among func(*entry) bool) *entry {
	at := slices.IndexFunc(s.queue, func(e *entry) bool { return !e.sending && among(e) })
	if at < 0 {
		return nil
	}
	e := s.queue[at]
	s.shed, s.shedSpan = s.shed+e.rows, s.shedSpan.Union(e.span)
	s.remove(e)
	return e
}

// remove leaves the file to the caller, who holds s.mu.
func (s *spool) remove(e *entry) {
	if at := slices.Index(s.queue, e); at == 0 {
		s.queue[0], s.queue = nil, s.queue[1:]
	} else {
		s.queue = slices.Delete(s.queue, at, at+1)
	}
	if e.gone = true; e.batch != nil {
		s.memory -= e.size
	} else {
		s.bytes -= e.size
	}
}

// newest returns the number of the last batch, or 0 if none waits.
func (s *spool) newest() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return 0
	}
	return s.last
}

// oldest returns the next batch to send, up to a number, or nil. It is followed by done.
func (s *spool) oldest(upTo uint64) (*entry, *batch) {
	for {
		s.mu.Lock()
		if len(s.queue) == 0 || s.queue[0].number > upTo {
			s.mu.Unlock()
			return nil, nil
		}
		e := s.queue[0]
		b := e.batch
		e.sending = true
		s.mu.Unlock()
		if b != nil {
			return e, b
		}
		b, err := readBatch(s.path(e))
		if err == nil {
			return e, b
		}
		s.warn("a spooled batch cannot be read, so its rows are given up", fmt.Errorf("%s: %w", s.path(e), err))
		s.mu.Lock()
		s.shed += e.rows
		s.mu.Unlock()
		s.done(e, true)
	}
}

func (s *spool) done(e *entry, sent bool) {
	s.mu.Lock()
	e.sending, e.doubted = false, true
	onDisk := e.batch == nil
	if sent {
		s.remove(e)
	}
	s.mu.Unlock()
	if sent && onDisk {
		s.discard(e)
	}
}

// doubtOldest follows a batch that had been stored before. A power cut can
// bring back many files that were removed, so the next may have been too.
func (s *spool) doubtOldest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) > 0 && s.queue[0].batch == nil {
		s.queue[0].doubted = true
	}
}

func (s *spool) discard(e *entry) {
	if err := os.Remove(s.path(e)); err != nil && !errors.Is(err, os.ErrNotExist) {
		s.warn("a spooled batch cannot be removed", err)
	}
}

// save moves the batches in memory to disk. It is for one goroutine.
func (s *spool) save() {
	if s.dir == "" {
		return
	}
	s.mu.Lock()
	unsaved := slices.DeleteFunc(slices.Clone(s.queue), func(e *entry) bool { return e.batch == nil })
	s.mu.Unlock()
	for _, e := range unsaved {
		size, err := writeBatch(s.path(e), e.batch)
		if err != nil {
			s.warn("the spool cannot be written, so rows wait in memory", err)
			return
		}
		var unwanted []*entry
		s.mu.Lock()
		if e.gone {
			unwanted = append(unwanted, e)
		} else {
			s.memory, s.bytes, e.batch, e.size = s.memory-e.size, s.bytes+size, nil, size
		}
		for s.bytes > s.maxBytes || len(s.queue) > maxWaiting {
			old := s.shedOldest(func(e *entry) bool { return e.batch == nil })
			if old == nil {
				break
			}
			unwanted = append(unwanted, old)
		}
		s.mu.Unlock()
		for _, old := range unwanted {
			s.discard(old)
		}
	}
}

func (s *spool) backlog() Backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Backlog{Batches: len(s.queue), Bytes: s.bytes, MaxBytes: s.maxBytes, Shed: s.shed, ShedSpan: s.shedSpan}
}

func (s *spool) close() error {
	s.save()
	var lost uint64
	for _, e := range s.queue {
		if e.batch != nil {
			lost += e.rows
		}
	}
	if lost > 0 {
		return fmt.Errorf("%s could be neither stored nor spooled", model.Plural(lost, "row"))
	}
	return nil
}

func writeBatch(path string, b *batch) (size int64, err error) {
	var data bytes.Buffer
	packer, err := zstd.NewWriter(&data, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return 0, err
	}
	if err := errors.Join(gob.NewEncoder(packer).Encode(b), packer.Close()); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return 0, err
	}
	_, err = file.Write(data.Bytes())
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(file.Name())
		return 0, err
	}
	return int64(data.Len()), os.Rename(file.Name(), path)
}

var unpacker = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxMemoryBytes))
})

func readBatch(path string) (*batch, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decoder, err := unpacker()
	if err != nil {
		return nil, err
	}
	if data, err = decoder.DecodeAll(data, nil); err != nil { // which checks the sum
		return nil, err
	}
	b := &batch{}
	return b, gob.NewDecoder(bytes.NewReader(data)).Decode(b)
}
