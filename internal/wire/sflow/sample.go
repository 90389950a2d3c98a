package sflow

import "encoding/binary"

// The sample formats.
const (
	FlowSample            = 1
	CounterSample         = 2
	ExpandedFlowSample    = 3
	ExpandedCounterSample = 4
	DropNotice            = 5
)

// What a sample's header bytes start with.
const (
	HeaderEthernet = 1
	HeaderIPv4     = 11
	HeaderIPv6     = 12
)

const (
	headerRecord   = 1
	queueRecord    = 1036
	aclRecord      = 1037
	functionRecord = 1038
	trapRecord     = 1041
	kernelRecord   = 1042
)

// Sample is a drop notice or a flow sample. Of other formats it has only the
// Format. Its slices point into the datagram.
type Sample struct {
	Format uint32
	// Dropped is set on a drop notice, and on a flow sample of a discarded packet.
	Dropped bool
	Reason  Reason

	Seq                      uint32
	SourceClass, SourceIndex uint32
	// Rate is how many packets a flow sample stands for. A drop notice has 1.
	Rate uint32
	// Missed is the agent's running total of samples that it did not send.
	// It is not a count of packets for this sample.
	Missed uint32
	// In and Out are ifIndex values, or 0 if not known.
	In, Out uint32

	HeaderProto uint32
	FrameLength uint32
	Header      []byte // the start of the packet, or nil

	HasQueue, HasACL bool
	Queue, ACLNumber uint32
	ACLName          []byte
	// Function is the code, the hardware trap or the kernel reason that dropped the packet.
	Function []byte
}

func (s *Sample) parse(c cursor) error {
	switch s.Format {
	case DropNotice:
		s.Seq, s.SourceClass, s.SourceIndex, s.Missed = c.word(), c.word(), c.word(), c.word()
		s.In, s.Out, s.Reason = c.word(), c.word(), Reason(c.word())
		s.Dropped, s.Rate = true, 1
	case FlowSample:
		const valueBits = 30
		s.Seq = c.word()
		source := c.word()
		s.SourceClass, s.SourceIndex = source>>24, source&0xffffff
		s.Rate, _, s.Missed = c.word(), c.word(), c.word()
		in, out := c.word(), c.word()
		s.setPorts(in>>valueBits, in&(1<<valueBits-1), out>>valueBits, out&(1<<valueBits-1))
	case ExpandedFlowSample:
		s.Seq, s.SourceClass, s.SourceIndex = c.word(), c.word(), c.word()
		s.Rate, _, s.Missed = c.word(), c.word(), c.word()
		s.setPorts(c.word(), c.word(), c.word(), c.word())
	default:
		return nil
	}
	records := c.word()
	if c.short {
		return ErrShortSample
	}
	for ; records > 0; records-- {
		format, body := c.word(), c.opaque()
		if c.short || !s.parseRecord(format, cursor{b: body}) {
			return ErrShortRecord
		}
	}
	return nil
}

// setPorts reads a flow sample's interfaces, where the output can hold a drop reason instead.
func (s *Sample) setPorts(inFormat, in, outFormat, out uint32) {
	const single, discarded, internal = 0, 1, 0x3fffffff
	if inFormat == single && in != internal {
		s.In = in
	}
	switch {
	case outFormat == discarded:
		s.Dropped, s.Reason = true, Reason(out)
	case outFormat == single && out != internal:
		s.Out = out
	}
}

func (s *Sample) parseRecord(format uint32, c cursor) bool {
	switch format {
	case headerRecord:
		s.HeaderProto, s.FrameLength, _, s.Header = c.word(), c.word(), c.word(), c.opaque()
	case queueRecord:
		s.HasQueue, s.Queue = true, c.word()
	case aclRecord:
		s.HasACL, s.ACLNumber, s.ACLName = true, c.word(), c.opaque()
	case trapRecord:
		_, s.Function = c.opaque(), c.opaque()
	case functionRecord, kernelRecord:
		if name := c.opaque(); s.Function == nil {
			s.Function = name
		}
	}
	return !c.short
}

func (s *Sample) appendNotice(b []byte) []byte {
	start := len(b)
	b = appendWords(b, DropNotice, 0, s.Seq, s.SourceClass, s.SourceIndex, s.Missed, s.In, s.Out, uint32(s.Reason), 0)
	countAt, count := len(b)-4, uint32(0)
	record := func(there bool, format uint32, body func([]byte) []byte) {
		if there {
			at := len(b)
			b = closeBlock(body(appendWords(b, format, 0)), at)
			count++
		}
	}
	record(s.Header != nil, headerRecord, func(b []byte) []byte {
		return appendOpaque(appendWords(b, s.HeaderProto, s.FrameLength, 0), s.Header)
	})
	record(s.HasQueue, queueRecord, func(b []byte) []byte { return appendWords(b, s.Queue) })
	record(s.HasACL, aclRecord, func(b []byte) []byte {
		const unknownDirection = 0
		return appendWords(appendOpaque(appendWords(b, s.ACLNumber), s.ACLName), unknownDirection)
	})
	record(s.Function != nil, functionRecord, func(b []byte) []byte { return appendOpaque(b, s.Function) })
	binary.BigEndian.PutUint32(b[countAt:], count)
	return closeBlock(b, start)
}

// closeBlock fills in the length of the sample or record that starts at start.
func closeBlock(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start+4:], uint32(len(b)-start-8))
	return b
}
