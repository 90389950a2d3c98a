package source

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/hopsight/hopsight/internal/model"
)

// The pcapng format, as in draft-ietf-opsawg-pcapng.
const (
	sectionBlock   = 0x0a0d0d0a
	interfaceBlock = 1
	obsoleteBlock  = 2
	simpleBlock    = 3
	enhancedBlock  = 6

	byteOrderMagic = 0x1a2b3c4d
	blockFraming   = 12 // the type, and the length before and after the body

	optionResolution = 9
	optionOffset     = 14

	maxBlock      = 16 << 20
	maxInterfaces = 1 << 16
)

// capturePoint is what the file calls an interface.
type capturePoint struct {
	link      uint16
	snap      uint32
	perSecond uint64 // ticks of its clock
	offset    int64  // seconds
}

type pcapng struct {
	buf    *buffer
	order  byteOrder
	points []capturePoint
}

func isPcapng(magic []byte) bool {
	return len(magic) >= 4 && binary.BigEndian.Uint32(magic) == sectionBlock
}

func newPcapng(buf *buffer) (*pcapng, error) {
	p := &pcapng{buf: buf}
	_, body, err := p.peekBlock()
	if err == nil {
		err = p.startSection(body)
	}
	if err != nil {
		return nil, fmt.Errorf("byte 0: %w", err)
	}
	return p, nil
}

func (p *pcapng) peekBlock() (kind uint32, body []byte, err error) {
	h, err := p.buf.peek(blockFraming)
	if err != nil {
		return 0, nil, err
	}
	if kind = p.order.uint32(h); kind == sectionBlock {
		p.order.big = binary.BigEndian.Uint32(h[8:]) == byteOrderMagic
		if p.order.uint32(h[8:]) != byteOrderMagic {
			return 0, nil, errors.New("a pcapng section header has no byte-order mark")
		}
	}
	size := p.order.uint32(h[4:])
	if size < blockFraming || size > maxBlock || size%4 != 0 {
		return 0, nil, fmt.Errorf("a block claims %d bytes, not a multiple of 4 from %d to %d", size, blockFraming, maxBlock)
	}
	block, err := p.buf.peek(int(size))
	if err != nil {
		return 0, nil, err
	}
	if after := p.order.uint32(block[size-4:]); after != size {
		return 0, nil, fmt.Errorf("a block claims %d bytes at its start and %d at its end", size, after)
	}
	return kind, block[8 : size-4], nil
}

func (p *pcapng) next(f *model.Frame) error {
	for {
		kind, body, err := p.peekBlock()
		if err != nil {
			return err
		}
		isPacket := false
		switch kind {
		case enhancedBlock, obsoleteBlock:
			isPacket, err = true, p.timedPacket(kind, body, f)
		case simpleBlock:
			isPacket, err = true, p.simplePacket(body, f)
		case interfaceBlock:
			err = p.addInterface(body)
		case sectionBlock:
			err = p.startSection(body)
		}
		if err != nil {
			return err
		}
		p.buf.consume(len(body) + blockFraming)
		if isPacket {
			return nil
		}
	}
}

var errShortBlock = errors.New("a block is too short for its contents")

func (p *pcapng) startSection(body []byte) error {
	if len(body) < 16 {
		return errShortBlock
	}
	if major := p.order.uint16(body[4:]); major != 1 {
		return fmt.Errorf("pcapng version %d is not known", major)
	}
	p.points = p.points[:0]
	return nil
}

func (p *pcapng) addInterface(body []byte) error {
	if len(body) < 8 {
		return errShortBlock
	}
	if len(p.points) == maxInterfaces {
		return fmt.Errorf("a section has over %d interfaces", maxInterfaces)
	}
	point := capturePoint{link: p.order.uint16(body), snap: p.order.uint32(body[4:]), perSecond: 1e6}
	for options := body[8:]; len(options) >= 4 && p.order.uint16(options) != 0; {
		code, size := p.order.uint16(options), int(p.order.uint16(options[2:]))
		padded := 4 + (size+3)&^3
		if padded > len(options) {
			return errShortBlock
		}
		switch value := options[4 : 4+size]; {
		case code == optionResolution && size == 1:
			if point.perSecond = ticksPerSecond(value[0]); point.perSecond == 0 {
				return fmt.Errorf("an interface has an impossible time resolution (%#x)", value[0])
			}
		case code == optionOffset && size == 8:
			point.offset = int64(p.order.uint64(value))
		}
		options = options[padded:]
	}
	p.points = append(p.points, point)
	return nil
}

// ticksPerSecond reads a power of ten, or of two if the top bit is set. It
// returns 0 if that is past 64 bits.
func ticksPerSecond(resolution byte) uint64 {
	switch {
	case resolution >= 0x80:
		return 1 << (resolution - 0x80)
	case resolution <= 19:
		return uint64(math.Pow10(int(resolution)))
	}
	return 0
}

func (p *pcapng) point(index uint32) (*capturePoint, error) {
	if uint64(index) >= uint64(len(p.points)) {
		return nil, fmt.Errorf("a packet is from interface %d, which the file does not describe", index)
	}
	return &p.points[index], nil
}

func (p *pcapng) timedPacket(kind uint32, body []byte, f *model.Frame) error {
	const header = 20
	if len(body) < header || p.order.uint32(body[12:]) > uint32(len(body)-header) {
		return errShortBlock
	}
	index := p.order.uint32(body)
	if kind == obsoleteBlock {
		index = uint32(p.order.uint16(body))
	}
	point, err := p.point(index)
	if err != nil {
		return err
	}
	// A time that cannot be held leaves the previous frame's in place.
	if t, ok := point.time(uint64(p.order.uint32(body[4:]))<<32 | uint64(p.order.uint32(body[8:]))); ok {
		f.Time = t
	}
	size := p.order.uint32(body[12:])
	f.Link, f.Length, f.Data = point.link, max(p.order.uint32(body[16:]), size), body[header:header+size:header+size]
	return nil
}

// simplePacket has no time of its own, and keeps the previous frame's.
func (p *pcapng) simplePacket(body []byte, f *model.Frame) error {
	if len(body) < 4 {
		return errShortBlock
	}
	point, err := p.point(0)
	if err != nil {
		return err
	}
	f.Link, f.Length = point.link, p.order.uint32(body)
	size := min(f.Length, uint32(len(body)-4))
	if point.snap != 0 {
		size = min(size, point.snap)
	}
	f.Data = body[4 : 4+size : 4+size]
	return nil
}

func (c *capturePoint) time(ticks uint64) (model.Time, bool) {
	const lastSecond = math.MaxUint32 // as in pcap: the year 2106
	seconds, rest := ticks/c.perSecond, ticks%c.perSecond
	whole := int64(seconds) + c.offset
	if seconds > math.MaxInt64 || whole < 0 || whole > lastSecond {
		return 0, false
	}
	hi, lo := bits.Mul64(rest, 1e9)
	ns, _ := bits.Div64(hi, lo, c.perSecond)
	return model.Time(whole*1e9 + int64(ns)), true
}
