package pathwise

import "encoding/binary"

const (
	// Domain is the Domain Specific ID that marks a report as path-wise: "HS".
	Domain = 0x4853
	// MaxDatagram is the largest UDP payload that a [Writer] makes.
	MaxDatagram = reportStart + 4 + 254*4
	// SequenceMask holds the bits of a report's sequence number.
	SequenceMask = 1<<22 - 1

	reportStart  = 8  // after the group header
	clockStart   = 20 // after the individual header and the INT main contents
	recordsStart = clockStart + 8
	// recordBits is DSMdBits: its top bit stands for version 1 of the records.
	recordBits = 0x8000
	kindShift  = 5
	// longBody in place of a length says that a varint length follows.
	longBody = 1<<kindShift - 1
)

// Flag bits of the records.
const (
	keyIPv6      = 1 << 4
	keyObjective = 1 << 5
	sentUntagged = 1 << 6
	sentWithheld = 1 << 7

	deliveryCurrent   = 1 << 0
	deliveryClosed    = 1 << 1
	deliveryMarks     = 1 << 2
	deliveryRow       = 1 << 3
	deliveryMissing   = 1 << 4
	deliveryBefore    = 1 << 5
	deliveryFilled    = 1 << 6
	deliveryDropped   = 1 << 7
	rowUnseen         = 1 << 6
	rowExhausted      = 1 << 7
	rowContended      = 1 << 6
	rowTallies        = 1 << 7
	portColour        = 1 << 0
	portBeforeQueue   = 1 << 1
	portContended     = 1 << 2
	portLink          = 1 << 3
	dropFlow          = 1 << 2
	dropIPv6          = 1 << 3
	statusStopping    = 1 << 0
	statusFull        = 1 << 1
	sixBits           = 1<<6 - 1
	maxSpeedExponent  = 15
	speedExponentBits = 4
)

// Writer packs one node's records into datagrams.
type Writer struct {
	node     uint32
	boot     uint16
	send     func([]byte)
	sequence uint32
	clock    int64
	datagram []byte
	body     []byte
}

// NewWriter returns a writer that hands each full datagram to send, which must
// not keep it. Boot should differ from one start of the node to the next.
func NewWriter(node uint32, boot uint16, send func(datagram []byte)) *Writer {
	return &Writer{node: node, boot: boot, send: send, datagram: make([]byte, recordsStart, MaxDatagram)}
}

// SetClock sends what is waiting, and sets the time of the records to come.
func (w *Writer) SetClock(now int64) {
	w.Flush()
	w.clock = now
}

// Flush sends the records that are waiting, if any.
func (w *Writer) Flush() {
	b := w.datagram
	if len(b) == recordsStart {
		return
	}
	for len(b)%4 != 0 {
		b = append(b, 0)
	}
	binary.BigEndian.PutUint32(b, 2<<28|w.sequence&SequenceMask)
	binary.BigEndian.PutUint32(b[4:], w.node)
	b[8], b[9], b[10], b[11] = 1<<4, byte((len(b)-reportStart-4)/4), byte((len(b)-clockStart)/4), 0
	binary.BigEndian.PutUint64(b[12:], Domain<<32|recordBits<<16|uint64(w.boot))
	binary.BigEndian.PutUint64(b[clockStart:], uint64(w.clock))
	w.sequence++
	w.send(b)
	w.datagram = b[:recordsStart]
}

// Sent adds a source's totals.
func (w *Writer) Sent(s *Sent) {
	b := appendKey(w.body[:0], &s.Key, s.Objective)
	b = w.appendLife(b, s.Born, s.Last)
	b = appendNumbers(b, s.Packets, s.Bytes)
	b[0] |= bit(s.Untagged > 0, sentUntagged) | bit(s.Withheld, sentWithheld)
	if s.Untagged > 0 {
		b = appendNumbers(b, s.Untagged, s.UntaggedBytes)
	}
	w.add(KindSent, b)
}

// Delivery adds a sink's totals and row. The row has at most MaxBins bins and
// MaxLimits tallies.
func (w *Writer) Delivery(d *Delivery) {
	m := &d.Marks
	missing, missingBytes := m.High-uint32(d.Received), m.HighBytes-uint32(d.ReceivedBytes)
	flags := bit(d.Current, deliveryCurrent) | bit(d.Closed, deliveryClosed) | bit(d.Row.Packets > 0, deliveryRow)
	if d.HasMarks {
		flags |= deliveryMarks | bit(missing|missingBytes != 0, deliveryMissing) |
			bit(m.Before|m.BeforeBytes != 0, deliveryBefore) | bit(m.Filled|m.FilledBytes != 0, deliveryFilled) |
			bit(m.Dropped|m.DroppedBytes != 0, deliveryDropped)
	}
	b := append(appendKey(w.body[:0], &d.Key, d.Objective), flags, d.Life)
	b = appendNumbers(w.appendLife(b, d.Born, d.Last), d.Received, d.ReceivedBytes)
	if flags&deliveryMissing != 0 {
		b = appendNumbers(b, missing, missingBytes)
	}
	if flags&deliveryBefore != 0 {
		b = appendNumbers(b, m.Before, m.BeforeBytes)
	}
	if flags&deliveryFilled != 0 {
		b = appendNumbers(b, m.Filled, m.FilledBytes)
	}
	if flags&deliveryDropped != 0 {
		b = appendNumbers(b, m.Dropped, m.DroppedBytes)
	}
	if flags&deliveryRow != 0 {
		b = w.appendRow(b, &d.Row)
	}
	w.add(KindDelivery, b)
}

func (w *Writer) appendRow(b []byte, r *Row) []byte {
	b = w.appendSpan(b, r.Start, r.End)
	b = append(b, r.Hops&sixBits|bit(r.Unseen, rowUnseen)|bit(r.Exhausted, rowExhausted))
	b = append(appendPath(b, r.Path),
		r.WorstHop&sixBits|bit(r.Contended != 0, rowContended)|bit(len(r.Tallies) > 0, rowTallies), r.WorstDelay)
	b = appendNumbers(b, r.Bytes)
	if r.Contended != 0 {
		b = appendNumbers(b, r.Contended)
	}
	b = appendNumbers(b, r.Min, r.Mean-r.Min, r.Max-r.Mean, uint32(len(r.Bins)))
	// Most counts are small and most bins are near the last, so the two share a number.
	next := DelayBin(r.Min)
	for _, bin := range r.Bins {
		gap := uint64(bin.Index - next)
		b = appendNumbers(b, uint64(bin.Count-1)<<3|min(gap, 7))
		if gap >= 7 {
			b = appendNumbers(b, gap-7)
		}
		next = bin.Index + 1
	}
	if len(r.Tallies) > 0 {
		b = append(b, byte(len(r.Tallies)))
		for _, t := range r.Tallies {
			b = appendNumbers(b, uint64(t.Limit), t.Late)
		}
	}
	return b
}

// Step adds a path announcement.
func (w *Writer) Step(s *Step) {
	b := append(binary.BigEndian.AppendUint16(w.body[:0], s.Source), s.Hops)
	w.add(KindStep, appendNumbers(appendPath(b, s.Path), s.In+1, s.Out+1))
}

// Port adds a heartbeat.
func (w *Writer) Port(p *Port) {
	link := p.Sent != [2]uint32{} || p.Received != [2]uint32{}
	b := append(w.body[:0],
		p.Colour&portColour|bit(p.BeforeQueue, portBeforeQueue)|bit(p.Contended, portContended)|bit(link, portLink))
	digits, exponent := p.Speed, uint64(0)
	for ; digits != 0 && digits%10 == 0 && exponent < maxSpeedExponent; exponent++ {
		digits /= 10
	}
	b = appendNumbers(b, uint64(p.ID), digits<<speedExponentBits|exponent, p.Bytes)
	b = appendNumbers(b, p.Packets, p.Drops, p.Timed, p.DelayMean, p.DelayMax, p.QueueMax)
	if link {
		b = appendNumbers(b, p.Sent[0], p.Sent[1], p.Received[0], p.Received[1])
	}
	w.add(KindPort, b)
}

// Drop adds a drop counter. A long reason is cut to MaxReason bytes.
func (w *Writer) Drop(d *Drop) {
	b := append(w.body[:0], byte(d.Class&3)|bit(d.HasFlow, dropFlow)|bit(d.HasFlow && !d.Flow.Is4(), dropIPv6))
	if d.HasFlow {
		b = appendFlow(b, &d.Flow)
	}
	b = appendNumbers(b, uint64(d.ID), uint64(d.Port+1), d.Count, d.Total-d.Count)
	b = append(w.appendSpan(b, d.Start, d.End), d.Hops)
	if d.Hops > 0 {
		b = appendPath(binary.BigEndian.AppendUint16(b, d.Source), d.Path)
	}
	reason := d.Reason[:min(len(d.Reason), MaxReason)]
	w.add(KindDrop, append(append(b, byte(len(reason))), reason...))
}

// Status adds the node's own state.
func (w *Writer) Status(s *Status) {
	w.add(KindStatus, appendNumbers(append(w.body[:0], bit(s.Stopping, statusStopping)|bit(s.Full, statusFull)), s.Uncounted))
}

func (w *Writer) add(kind Kind, body []byte) {
	w.body = body
	if len(w.datagram)+3+len(body) > MaxDatagram {
		w.Flush()
	}
	b := append(w.datagram, byte(kind)<<kindShift|byte(min(len(body), longBody)))
	if len(body) >= longBody {
		b = appendNumbers(b, uint64(len(body)-longBody))
	}
	w.datagram = append(b, body...)
}

// ago counts whole units on the clock, so that a time comes out the same in
// every report that carries it.
func (w *Writer) ago(t int64) uint64 { return uint64(max(units(w.clock)-units(t), 0)) }

func units(t int64) int64 {
	if t < 0 {
		t -= int64(TimeUnit) - 1
	}
	return t / int64(TimeUnit)
}

func (w *Writer) appendSpan(b []byte, start, end int64) []byte {
	return appendNumbers(b, w.ago(end), w.ago(min(start, end))-w.ago(end))
}

// bornUnits is the precision of a counter's age, in TimeUnits.
const bornUnits = 1000

func (w *Writer) appendLife(b []byte, born, last int64) []byte {
	return appendNumbers(b, w.ago(last), (w.ago(min(born, last))-w.ago(last))/bornUnits)
}

func appendKey(b []byte, k *Key, objective bool) []byte {
	b = append(b, k.Generation&0xf|bit(!k.Is4(), keyIPv6)|bit(objective, keyObjective))
	return appendNumbers(appendFlow(b, &k.Flow), uint32(k.Source))
}

func appendFlow(b []byte, f *Flow) []byte {
	from := 0
	if f.Is4() {
		from = 12
	}
	b = append(append(append(b, f.Src[from:]...), f.Dst[from:]...), f.Proto)
	if f.HasPorts() {
		b = binary.BigEndian.AppendUint32(b, uint32(f.SrcPort)<<16|uint32(f.DstPort))
	}
	return b
}

func appendPath(b []byte, path uint32) []byte {
	return append(b, byte(path>>16), byte(path>>8), byte(path))
}

func appendNumbers[T uint32 | uint64](b []byte, numbers ...T) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return b
}

func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}
