package local

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/parquet-go/parquet-go/format"
)

// segmentWriter makes one segment from rows that come in order. The file gets
// its name only when it is whole and on disk.
type segmentWriter struct {
	*segment
	format int
	dir    string
	file   *os.File
	writer *parquetFile
	frame  *frame
	taken  gathering
}

func newSegmentWriter(dir string, g *segment) (*segmentWriter, error) {
	file, err := os.OpenFile(g.path(dir)+unfinishedSuffix, os.O_RDWR|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return nil, err
	}
	writer, err := newParquetFile(g.layout, file)
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return &segmentWriter{segment: g, format: segmentFormat, dir: dir, file: file, writer: writer, frame: g.layout.borrowFrame()}, nil
}

// add takes a row, whose frame must not change until the next gather.
func (w *segmentWriter) add(f *frame, row int) error {
	w.taken.add(f, row)
	return w.spill()
}

// gather copies the rows that have been added.
func (w *segmentWriter) gather() { w.taken.appendTo(w.frame, w.layout.specs) }

// spill writes the frame if it is full.
func (w *segmentWriter) spill() error {
	if w.frame.rows+len(w.taken.rows) < groupRows {
		return nil
	}
	return w.writeGroup()
}

func (w *segmentWriter) writeGroup() error {
	w.gather()
	f := w.frame
	if f.rows == 0 {
		return nil
	}
	if w.rows == 0 {
		w.Span = f.cover()
	}
	w.Span = join(w.Span, f.cover())
	w.rows += int64(f.rows)
	defer f.reset()
	return w.writer.writeGroup(f)
}

// finish ends the file. With an error, its own or the caller's, it leaves
// nothing behind.
func (w *segmentWriter) finish(err error) error {
	if err == nil {
		err = w.seal()
	}
	w.layout.frames.Put(w.frame)
	w.writer.free()
	if closing := w.file.Close(); err == nil {
		err = closing
	}
	if err == nil {
		err = os.Rename(w.file.Name(), w.path(w.dir))
	}
	if err != nil {
		_ = os.Remove(w.file.Name()) // or the next start will
		return err
	}
	syncDir(filepath.Dir(w.file.Name()))
	return nil
}

func (w *segmentWriter) seal() error {
	if err := w.writeGroup(); err != nil {
		return err
	}
	text, err := json.Marshal(w.summary)
	if err != nil {
		return err
	}
	err = w.writer.close(format.KeyValue{Key: formatKey, Value: strconv.Itoa(w.format)}, format.KeyValue{Key: summaryKey, Value: string(text)})
	if err != nil {
		return err
	}
	w.bytes = w.writer.size
	w.footer, err = footerChecksum(w.file, w.bytes)
	return errors.Join(err, w.file.Sync())
}

// syncDir makes a rename last through a power cut, where the system allows.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
