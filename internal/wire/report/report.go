// Package report parses Telemetry Reports 0.5, 1.0 and 2.0 of the P4.org
// specification and Intel's host-int reports, and encodes version 2.0.
// Nothing allocates.
package report

import (
	"encoding/binary"
	"errors"

	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

var be = binary.BigEndian

// Version is the layout of a report.
type Version uint8

// The versions.
const (
	V20 Version = iota
	V10
	V05
	HostINT
)

var versionNames = [...]string{"report-2.0", "report-1.0", "report-0.5", "host-int"}

func (v Version) String() string { return versionNames[v&3] }

// SequenceBits returns the width of the sequence number.
func (v Version) SequenceBits() uint8 {
	if v == V20 {
		return 22
	}
	return 32
}

// Type is the RepType of a 2.0 report.
type Type uint8

// The types of report.
const (
	InnerOnly Type = iota
	INT
	IOAM
)

// InnerType is the InType of a 2.0 report: what follows the metadata.
type InnerType uint8

// The types of inner contents.
const (
	InnerNone InnerType = iota
	InnerTLV
	InnerDomain
	InnerEthernet
	InnerIPv4
	InnerIPv6
)

// Flags say why a report was sent.
type Flags uint8

// The flags, as they stand in a 2.0 report.
const (
	Dropped Flags = 0x80 >> iota
	Congested
	Tracked
	Intermediate
)

// DropReason is the bit of Report.Bits that adds a queue id and a drop reason.
// The other bits are those of INT 2.1, without the node id.
const DropReason inthdr.Bitmap = 1

// Quirks are departures from the specification that did not stop the parser.
type Quirks uint8

// The quirks.
const (
	// ZeroLength is a Report Length of 0, read as "to the end".
	ZeroLength Quirks = 1 << iota
	// WrongVersion is version 1 on the layout of 2.0.
	WrongVersion
	// NoIndividual is a 2.0 group header followed at once by Ethernet.
	NoIndividual
	// WrongInnerType is Ethernet announced as IP, or the reverse.
	WrongInnerType
	// Cut is a report that claims more bytes than are there.
	Cut
)

// Sizes in bytes.
const (
	GroupLen      = 8
	IndividualLen = 4
	mainLen       = 8
	// MaxLen is the largest individual report that another can follow.
	MaxLen = IndividualLen + 4*254
)

// Why a datagram could not be read.
var (
	ErrVersion  = errors.New("not a telemetry report of a known version")
	ErrShort    = errors.New("report ends inside its header")
	ErrType     = errors.New("report has an unknown report type or inner type")
	ErrLength   = errors.New("report length is more than the datagram holds")
	ErrMetadata = errors.New("report's metadata length does not fit its metadata bits or its length")
	ErrTLV      = errors.New("report has a TLV that is longer than the report")
)

// Group is what the reports in one datagram share.
type Group struct {
	Node     uint32
	Sequence uint32
	// Unit is hw_id: the pipe or worker, each with its own sequence.
	Unit    uint8
	Version Version
	// HasNode is false for a 0.5 report that only wraps a packet.
	HasNode bool
}

// Report is one individual report. Its slices point into the datagram.
type Report struct {
	// Inner is the quoted packet, taken out of its TLV if it was in one.
	Inner []byte
	// DomainMetadata follows the fields that Bits selects.
	DomainMetadata []byte
	// DomainData is inner contents of type InnerDomain, or the first such TLV.
	DomainData []byte
	Fields
}

// Fields are the fixed parts of a [Report].
type Fields struct {
	// Hop is the reporting node's own metadata.
	Hop inthdr.Hop
	// Gap is set on host-int's drop summary.
	Gap Gap
	// Bits selects the fields of Hop, and DropReason.
	Bits                             inthdr.Bitmap
	Domain, DomainBits, DomainStatus uint16
	// Template is that of the TLV which held DomainData.
	Template  uint16
	Type      Type
	InnerType InnerType
	Flags     Flags
	Reason    uint8
	Quirks    Quirks
}

// Gap is a run of packets that a host-int sink found missing.
type Gap struct {
	Source, Sequence, Count uint32
}

// HasReason reports whether Reason was sent.
func (r *Report) HasReason() bool { return r.Bits&DropReason != 0 }

// Reader steps through the reports of one datagram.
type Reader struct {
	rest []byte
	Group
	quirks Quirks
}

// Reset starts on a UDP payload and reads the fields that its reports share.
func (r *Reader) Reset(b []byte) error {
	r.rest, r.quirks = nil, 0
	if len(b) == 0 {
		return ErrShort
	}
	switch first := b[0]; {
	case first>>4 == 2:
		return r.reset20(b)
	case first <= 4:
		return r.reset05(b)
	case first>>4 == 1 && is10(b):
		return r.reset10(b)
	case first >= 0x10 && first <= 0x13:
		r.quirks = WrongVersion
		return r.reset20(b)
	case first>>4 == 1 && len(b) < header10:
		return ErrShort
	case first>>4 == 1:
		return ErrMetadata
	}
	return ErrVersion
}

// More reports whether another report follows.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Len returns how many bytes the reports that follow take.
func (r *Reader) Len() int { return len(r.rest) }

// Next reads one report. After an error, More says whether the reports that
// follow can still be found.
func (r *Reader) Next(out *Report) error {
	*out = Report{}
	out.Quirks, out.Hop.In, out.Hop.Out = r.quirks, inthdr.NoPort, inthdr.NoPort
	b := r.rest
	r.rest = nil
	var err error
	switch {
	case len(b) == 0:
		return ErrShort
	case r.Version == V20:
		err = r.next20(b, out)
	case r.Version == V10:
		err = out.parse10(b)
	default:
		out.parse05(b)
	}
	if r.HasNode {
		out.Hop.Node = r.Node
		out.Hop.Has |= inthdr.NodeID
	}
	return err
}
