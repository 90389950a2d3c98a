package local

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// segmentFormat goes up when an older release would misread a new segment.
const segmentFormat = 1

// The keys of a segment's Parquet metadata.
const (
	formatKey  = "hopsight.format"
	summaryKey = "hopsight.segment"
)

const (
	segmentSuffix = ".parquet"
	// A file with one of these suffixes is not history, and no glob finds it.
	unfinishedSuffix = ".tmp"
	retiredSuffix    = ".old"
)

// summary is what a segment says of itself, so that a lost catalogue can be
// made again.
type summary struct {
	model.Span
	// Step is the width that its rows were rolled up to, or 0.
	Step time.Duration `json:"step_ns"`
	// Level is how many merges its rows have been through.
	Level int `json:"level"`
	// Replaces lists the segments whose rows it holds.
	Replaces []int64 `json:"replaces,omitempty"`
}

// segment is one immutable Parquet file.
type segment struct {
	layout *layout
	id     int64
	summary
	rows, bytes int64
	// footer is a checksum of the Parquet footer, which has none of its own.
	footer uint32

	// The store's lock guards the rest.
	readers int
	retired bool
	damage  error
}

// name returns the file's path within the data folder.
func (g *segment) name() string {
	return path.Join(g.layout.name, fmt.Sprintf("%012d%s", g.id, segmentSuffix))
}

func (g *segment) path(dir string) string { return filepath.Join(dir, filepath.FromSlash(g.name())) }

func (g *segment) complaint(err error) string {
	return fmt.Sprintf("The segment %s cannot be read (%v), so %s from %s may be missing.",
		g.name(), withoutPath(err), g.layout.name, model.FormatSpan(g.Span))
}

func footerChecksum(file io.ReaderAt, size int64) (uint32, error) {
	var tail [8]byte // the footer's length, and the magic
	if _, err := file.ReadAt(tail[:], max(size-8, 0)); err != nil {
		return 0, errCutShort
	}
	length := int64(binary.LittleEndian.Uint32(tail[:])) + 8
	if length > size || string(tail[4:]) != parquetMagic {
		return 0, errCutShort
	}
	sum := crc32.NewIEEE()
	_, err := io.Copy(sum, io.NewSectionReader(file, size-length, length))
	return sum.Sum32(), err
}

var errCutShort = errors.New("it does not end as a Parquet file does")

// withoutPath strips the part of a file error that the caller has said.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*os.PathError](err); ok {
		return e.Err
	}
	return err
}
