package source

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/hopsight/hopsight/internal/model"
)

// The pcap format, as in draft-ietf-opsawg-pcap.
const (
	pcapMicro = 0xa1b2c3d4
	pcapNano  = 0xa1b23c4d
	// pcapPatched comes from old Linux tools, and has 8 more bytes in each record header.
	pcapPatched = 0xa1b2cd34

	pcapFileHeader   = 24
	pcapRecordHeader = 16
)

// maxFrame is well above any real frame, merged TCP segments included. A
// larger length means damage.
const maxFrame = 4 << 20

// byteOrder is a concrete type so that reads are inlined.
type byteOrder struct{ big bool }

func (o byteOrder) uint16(b []byte) uint16 {
	if o.big {
		return binary.BigEndian.Uint16(b)
	}
	return binary.LittleEndian.Uint16(b)
}

func (o byteOrder) uint32(b []byte) uint32 {
	if o.big {
		return binary.BigEndian.Uint32(b)
	}
	return binary.LittleEndian.Uint32(b)
}

func (o byteOrder) uint64(b []byte) uint64 {
	if o.big {
		return binary.BigEndian.Uint64(b)
	}
	return binary.LittleEndian.Uint64(b)
}

// pair returns two 32-bit words.
func (o byteOrder) pair(b []byte) (first, second uint32) {
	both := binary.LittleEndian.Uint64(b)
	if o.big {
		both = bits.RotateLeft64(bits.ReverseBytes64(both), 32)
	}
	return uint32(both), uint32(both >> 32)
}

type pcap struct {
	buf    *buffer
	order  byteOrder
	tick   int64 // nanoseconds
	header int
	link   uint16
}

func isPcapMagic(m uint32) bool { return m == pcapMicro || m == pcapNano || m == pcapPatched }

func isPcap(magic []byte) bool {
	if len(magic) < 4 {
		return false
	}
	m := binary.BigEndian.Uint32(magic)
	return isPcapMagic(m) || isPcapMagic(bits.ReverseBytes32(m))
}

func newPcap(buf *buffer) (*pcap, error) {
	p := &pcap{buf: buf}
	return p, p.readFileHeader()
}

func (p *pcap) readFileHeader() error {
	h, err := p.buf.peek(pcapFileHeader)
	if err != nil {
		return err
	}
	p.order.big = isPcapMagic(binary.BigEndian.Uint32(h))
	if major := p.order.uint16(h[4:]); major != 2 {
		return fmt.Errorf("byte %d: pcap version %d is not known", p.buf.offset+4, major)
	}
	p.tick, p.header = 1000, pcapRecordHeader
	switch p.order.uint32(h) {
	case pcapNano:
		p.tick = 1
	case pcapPatched:
		p.header += 8
	}
	p.link = uint16(p.order.uint32(h[20:])) // the upper bits describe checksums
	p.buf.consume(pcapFileHeader)
	return nil
}

func (p *pcap) next(f *model.Frame) error {
	b := p.buf.unread()
	if !p.startsWithRecord(b) {
		if err := p.awaitRecord(); err != nil {
			return err
		}
		b = p.buf.unread()
	}
	h := b[:pcapRecordHeader:pcapRecordHeader]
	seconds, fraction := p.order.pair(h)
	size, length := p.order.pair(h[8:])
	end := p.header + int(size)
	p.buf.consume(end)
	f.Time = model.Time(int64(seconds)*1e9 + int64(fraction)*p.tick)
	f.Link, f.Length, f.Data = p.link, max(length, size), b[p.header:end:end]
	return nil
}

// startsWithRecord is true of nearly every record that is all there, and of nothing else.
func (p *pcap) startsWithRecord(b []byte) bool {
	// Every magic number has these two bytes at one end.
	const magic = pcapMicro >> 16
	if len(b) < pcapRecordHeader || binary.BigEndian.Uint16(b) == magic || binary.LittleEndian.Uint16(b[2:]) == magic {
		return false
	}
	size := p.order.uint32(b[8:])
	return size > 0 && size <= maxFrame && int(size) <= len(b)-p.header
}

// awaitRecord reads until the buffer starts with a whole record.
func (p *pcap) awaitRecord() error {
	h, err := p.buf.peek(p.header)
	// Files joined with cat have a file header where a record should be.
	for err == nil && isPcap(h) && (byteOrder{isPcapMagic(binary.BigEndian.Uint32(h))}).uint16(h[4:]) == 2 {
		if err = p.readFileHeader(); err == nil {
			h, err = p.buf.peek(p.header)
		}
	}
	if err != nil {
		return err
	}
	size := p.order.uint32(h[8:])
	switch {
	case size > maxFrame:
		return fmt.Errorf("a packet claims %d bytes, over the limit of %d", size, maxFrame)
	case size == 0 && p.order.uint32(h[12:]) == 0 && p.order.uint32(h) == 0:
		return errZeros
	}
	_, err = p.buf.peek(p.header + int(size))
	return err
}

// errZeros is what a crash or a full disk leaves at the end of a file.
var errZeros = errors.New("zeros where a packet should be")
