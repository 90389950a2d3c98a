package source

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/hopsight/hopsight/internal/model"
)

// snapLength is the longest frame that common tools read.
const snapLength = 262144

// Writer writes Ethernet frames as pcap with nanosecond times.
type Writer struct {
	w      *bufio.Writer
	record [pcapRecordHeader]byte
}

// NewWriter returns a buffered Writer. A file with no frames is still valid after Flush.
func NewWriter(w io.Writer) *Writer {
	const major, minor, ethernet = 2, 4, 1
	out := bufio.NewWriterSize(w, bufferSize)
	var h [pcapFileHeader]byte
	binary.LittleEndian.PutUint32(h[0:], pcapNano)
	binary.LittleEndian.PutUint16(h[4:], major)
	binary.LittleEndian.PutUint16(h[6:], minor)
	binary.LittleEndian.PutUint32(h[16:], snapLength)
	binary.LittleEndian.PutUint32(h[20:], ethernet)
	_, _ = out.Write(h[:]) // it only fills the buffer
	return &Writer{w: out}
}

// Write adds one frame.
func (w *Writer) Write(t model.Time, frame []byte) error { return w.WriteCut(t, frame, len(frame)) }

// WriteCut adds the start of a frame that was length bytes long.
func (w *Writer) WriteCut(t model.Time, frame []byte, length int) error {
	if t < 0 || t/1e9 > math.MaxUint32 {
		return fmt.Errorf("pcap cannot hold the time %s", t.UTC())
	}
	kept := frame[:min(len(frame), snapLength)]
	binary.LittleEndian.PutUint32(w.record[0:], uint32(t/1e9))
	binary.LittleEndian.PutUint32(w.record[4:], uint32(t%1e9))
	binary.LittleEndian.PutUint32(w.record[8:], uint32(len(kept)))
	binary.LittleEndian.PutUint32(w.record[12:], uint32(max(length, len(frame))))
	if _, err := w.w.Write(w.record[:]); err != nil {
		return err
	}
	_, err := w.w.Write(kept)
	return err
}

// Flush writes out what is buffered.
func (w *Writer) Flush() error { return w.w.Flush() }
