package intsight

import (
	"encoding/binary"
	"errors"
)

// ReportSize is the length of a report.
const ReportSize = 54

// The reasons to reject a report.
var (
	ErrShortReport = errors.New("IntSight report is shorter than 54 bytes")
	ErrNoHops      = errors.New("IntSight report has a path of no hops")
)

// Report is the last node's account of one flow in one epoch.
type Report struct {
	// Epoch is by the first node's clock, and EgressEpoch by the last node's.
	Epoch, EgressEpoch uint32
	// Flow is a number that only the last node's tables explain.
	Flow uint32
	Path
	Dst        uint16 // the last node
	HighDelays uint32
	// Drops is an unsigned subtraction that can underflow: use [Report.Lost].
	Drops                        uint32
	IngressPackets, IngressBytes uint32
	EgressPackets, EgressBytes   uint32
}

// Parse reads a report from the start of b.
func (r *Report) Parse(b []byte) error {
	if len(b) < ReportSize {
		return ErrShortReport
	}
	word := func(at int) uint32 { return binary.BigEndian.Uint32(b[at:]) }
	r.Epoch, r.EgressEpoch, r.Flow = word(0), word(4), word(8)
	r.parse(b[12:])
	r.Dst = binary.BigEndian.Uint16(b[28:])
	r.HighDelays, r.Drops = word(30), word(34)
	r.IngressPackets, r.IngressBytes, r.EgressPackets, r.EgressBytes = word(38), word(42), word(46), word(50)
	if r.Length == 0 {
		return ErrNoHops
	}
	return nil
}

// Append encodes the report.
func (r *Report) Append(b []byte) []byte {
	b = r.append(appendWords(b, r.Epoch, r.EgressEpoch, r.Flow))
	b = binary.BigEndian.AppendUint16(b, r.Dst)
	return appendWords(b, r.HighDelays, r.Drops, r.IngressPackets, r.IngressBytes, r.EgressPackets, r.EgressBytes)
}

// Lost returns the packets that came in and did not go out. Reordering and
// duplicates can make more go out than came in, which is no loss.
func (r *Report) Lost() uint32 {
	return uint32(max(int32(r.Drops), int32(r.IngressPackets-r.EgressPackets), 0))
}
