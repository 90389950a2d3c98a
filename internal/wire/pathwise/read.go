package pathwise

import (
	"encoding/binary"
	"errors"
	"math"
)

// The ways in which a report can be wrong.
var (
	ErrNoReport = errors.New("not a path-wise report")
	ErrVersion  = errors.New("path-wise report has records of a later version")
	ErrLength   = errors.New("path-wise report is not as long as it says")
	ErrRecord   = errors.New("path-wise record is cut short or out of range")
)

// IsReport reports whether a UDP payload is a Telemetry Report 2.0 in
// hopsight's domain.
func IsReport(b []byte) bool {
	return len(b) >= clockStart && b[0]>>4 == 2 && b[reportStart] == 1<<4 &&
		binary.BigEndian.Uint32(b[reportStart+4:]) == Domain
}

// Report is one datagram, and a cursor over its records.
type Report struct {
	Node     uint32
	Sequence uint32
	// Boot changes when the sender starts again.
	Boot uint16
	// Clock is when the report was sent, in nanoseconds on the sender's clock.
	Clock int64

	rest []byte
	err  error
}

// Parse reads the headers of a UDP payload, which the report goes on using.
func (r *Report) Parse(b []byte) error {
	*r = Report{}
	if !IsReport(b) {
		return ErrNoReport
	}
	if binary.BigEndian.Uint16(b[16:]) != recordBits {
		return ErrVersion
	}
	end := clockStart + 4*int(b[10])
	if end < recordsStart || end > len(b) || end != reportStart+4+4*int(b[9]) {
		return ErrLength
	}
	r.Sequence, r.Node = binary.BigEndian.Uint32(b)&SequenceMask, binary.BigEndian.Uint32(b[4:])
	r.Boot, r.Clock = binary.BigEndian.Uint16(b[18:]), int64(binary.BigEndian.Uint64(b[clockStart:]))
	r.rest = b[recordsStart:end]
	return nil
}

// Next reads a record into rec, reusing its slices. It returns false at the
// end, or at a bad record: see [Report.Err].
func (r *Report) Next(rec *Record) bool {
	for len(r.rest) > 0 && r.rest[0] != 0 {
		c := cursor{b: r.rest[1:]}
		kind, length := Kind(r.rest[0]>>kindShift), int(r.rest[0]&longBody)
		if length == longBody {
			length += int(c.upTo(MaxDatagram))
		}
		if c.bad || length > len(c.b) {
			return r.fail()
		}
		// Bytes after the known fields are left for later versions to use.
		r.rest, c.b, c.now = c.b[length:], c.b[:length], units(r.Clock)
		switch rec.Kind = kind; kind {
		case KindSent:
			c.sent(&rec.Sent)
		case KindDelivery:
			c.delivery(&rec.Delivery)
		case KindStep:
			c.step(&rec.Step)
		case KindPort:
			c.port(&rec.Port)
		case KindDrop:
			c.drop(&rec.Drop)
		case KindStatus:
			flags := c.byte()
			rec.Status = Status{Stopping: flags&statusStopping != 0, Full: flags&statusFull != 0, Uncounted: c.count()}
		default:
			continue
		}
		return !c.bad || r.fail()
	}
	return false
}

// Err says why Next stopped early, or returns nil.
func (r *Report) Err() error { return r.err }

func (r *Report) fail() bool {
	r.rest, r.err = nil, ErrRecord
	return false
}

// cursor reads fields. After a fault it gives zeros, so callers check once.
type cursor struct {
	b   []byte
	now int64 // in TimeUnits
	bad bool
}

var zeros [MaxReason]byte

func (c *cursor) take(n int) []byte {
	if len(c.b) < n {
		c.bad = true
		return zeros[:n]
	}
	b := c.b[:n]
	c.b = c.b[n:]
	return b
}

func (c *cursor) byte() byte     { return c.take(1)[0] }
func (c *cursor) uint16() uint16 { return binary.BigEndian.Uint16(c.take(2)) }
func (c *cursor) uint32() uint32 { return uint32(c.upTo(math.MaxUint32)) }

// count leaves headroom, so that sums and signed differences of counts are safe.
func (c *cursor) count() uint64 { return c.upTo(1 << 60) }

func (c *cursor) upTo(limit uint64) uint64 {
	v, n := binary.Uvarint(c.b)
	if n <= 0 || v > limit {
		c.bad = true
		return 0
	}
	c.b = c.b[n:]
	return v
}

func (c *cursor) hops() uint8 {
	hops := c.byte()
	c.bad = c.bad || hops > MaxHops
	return hops
}

func (c *cursor) path() uint32 {
	b := c.take(3)
	return uint32(b[0])<<16 | uint32(b[1])<<8 | uint32(b[2])
}

// span reads an end and then a length in the given number of TimeUnits.
func (c *cursor) span(scale uint64) (start, end int64) {
	const oldest = 1 << 43 // 27 years
	end = (c.now - int64(c.upTo(oldest))) * int64(TimeUnit)
	return end - int64(c.upTo(oldest/scale)*scale)*int64(TimeUnit), end
}

func (c *cursor) flow(f *Flow, ipv6 bool) {
	*f = Flow{}
	from := 0
	if !ipv6 {
		from = 12
		f.Src[10], f.Src[11], f.Dst[10], f.Dst[11] = 0xff, 0xff, 0xff, 0xff
	}
	copy(f.Src[from:], c.take(16-from))
	copy(f.Dst[from:], c.take(16-from))
	if f.Proto = c.byte(); f.HasPorts() {
		f.SrcPort, f.DstPort = c.uint16(), c.uint16()
	}
}

func (c *cursor) key(k *Key) byte {
	flags := c.byte()
	c.flow(&k.Flow, flags&keyIPv6 != 0)
	k.Source, k.Generation = uint16(c.upTo(math.MaxUint16)), flags&0xf
	return flags
}

func (c *cursor) sent(s *Sent) {
	flags := c.key(&s.Key)
	*s = Sent{Key: s.Key, Objective: flags&keyObjective != 0, Withheld: flags&sentWithheld != 0}
	s.Born, s.Last = c.span(bornUnits)
	s.Packets, s.Bytes = c.count(), c.count()
	if flags&sentUntagged != 0 {
		s.Untagged, s.UntaggedBytes = c.count(), c.count()
	}
}

func (c *cursor) delivery(d *Delivery) {
	d.Objective = c.key(&d.Key)&keyObjective != 0
	flags := c.byte()
	d.Current, d.Closed, d.HasMarks = flags&deliveryCurrent != 0, flags&deliveryClosed != 0, flags&deliveryMarks != 0
	d.Life = c.byte()
	d.Born, d.Last = c.span(bornUnits)
	d.Received, d.ReceivedBytes = c.count(), c.count()
	m := &d.Marks
	if *m = (Marks{}); d.HasMarks {
		m.High, m.HighBytes = uint32(d.Received), uint32(d.ReceivedBytes)
	}
	if flags&deliveryMissing != 0 {
		m.High += c.uint32()
		m.HighBytes += c.uint32()
	}
	if flags&deliveryBefore != 0 {
		m.Before, m.BeforeBytes = c.uint32(), c.uint32()
	}
	if flags&deliveryFilled != 0 {
		m.Filled, m.FilledBytes = c.uint32(), c.uint32()
	}
	if flags&deliveryDropped != 0 {
		m.Dropped, m.DroppedBytes = c.uint32(), c.uint32()
	}
	d.Row = Row{Bins: d.Row.Bins[:0], Tallies: d.Row.Tallies[:0]}
	if flags&deliveryRow != 0 {
		c.row(&d.Row)
		c.bad = c.bad || d.Row.Packets > d.Received || d.Row.Bytes > d.ReceivedBytes
	}
}

func (c *cursor) row(r *Row) {
	r.Start, r.End = c.span(1)
	hops := c.byte()
	r.Hops, r.Unseen, r.Exhausted = hops&sixBits, hops&rowUnseen != 0, hops&rowExhausted != 0
	r.Path = c.path()
	worst := c.byte()
	r.WorstHop, r.WorstDelay, r.Bytes = worst&sixBits, c.byte(), c.count()
	if worst&rowContended != 0 {
		r.Contended = c.uint32()
	}
	r.Min = c.uint32()
	r.Mean = r.Min + uint32(c.upTo(uint64(math.MaxUint32-r.Min)))
	r.Max = r.Mean + uint32(c.upTo(uint64(math.MaxUint32-r.Mean)))
	index := uint64(DelayBin(r.Min))
	for range c.upTo(MaxBins) {
		v := c.upTo(math.MaxUint32<<3 - 1)
		if index += v & 7; v&7 == 7 {
			index += c.upTo(BinCount)
		}
		r.Bins = append(r.Bins, Bin{uint16(index), uint32(v>>3) + 1})
		r.Packets += v>>3 + 1
		index++
	}
	c.bad = c.bad || r.Packets == 0 || index > uint64(DelayBin(r.Max))+1
	if worst&rowTallies != 0 {
		for range c.upTo(MaxLimits) {
			r.Tallies = append(r.Tallies, Tally{c.uint32(), c.upTo(r.Packets)})
		}
	}
}

func (c *cursor) step(s *Step) {
	s.Source, s.Hops, s.Path = c.uint16(), c.hops(), c.path()
	s.In, s.Out = c.uint32()-1, c.uint32()-1
}

func (c *cursor) port(p *Port) {
	flags := c.byte()
	*p = Port{Colour: flags & portColour, BeforeQueue: flags&portBeforeQueue != 0, Contended: flags&portContended != 0}
	p.ID = c.uint32()
	speed := c.count()
	p.Speed = speed >> speedExponentBits
	for range speed & maxSpeedExponent {
		c.bad = c.bad || p.Speed > math.MaxUint64/10
		p.Speed *= 10
	}
	p.Bytes, p.Packets, p.Drops = c.count(), c.uint32(), c.uint32()
	p.Timed, p.DelayMean, p.DelayMax, p.QueueMax = c.uint32(), c.uint32(), c.uint32(), c.uint32()
	if flags&portLink != 0 {
		p.Sent = [2]uint32{c.uint32(), c.uint32()}
		p.Received = [2]uint32{c.uint32(), c.uint32()}
	}
}

func (c *cursor) drop(d *Drop) {
	flags := c.byte()
	*d = Drop{Class: DropClass(flags & 3), HasFlow: flags&dropFlow != 0, Reason: d.Reason}
	if d.HasFlow {
		c.flow(&d.Flow, flags&dropIPv6 != 0)
	}
	d.ID, d.Port, d.Count = c.uint32(), c.uint32()-1, c.count()
	d.Total = d.Count + c.count()
	d.Start, d.End = c.span(1)
	if d.Hops = c.hops(); d.Hops > 0 {
		d.Source, d.Path = c.uint16(), c.path()
	}
	// Reasons repeat, so the last one is kept to spare an allocation.
	if reason := c.take(int(c.upTo(MaxReason))); string(reason) != d.Reason {
		d.Reason = string(reason)
	}
}
