package reference

import (
	"encoding/binary"

	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	protoUDP     = 17
	udpHeaderLen = 8
)

// ip is what the nodes need from an IP header. Its start is 0 if there is none.
type ip struct {
	start  int // of the payload
	length uint32
	proto  uint8
	// whole is unset on a fragment, and behind an IPv6 extension header.
	whole bool
}

func parseIP(b []byte) ip {
	switch {
	case len(b) >= 20 && b[0]>>4 == 4:
		start, length := int(b[0]&0xf)*4, binary.BigEndian.Uint16(b[2:])
		if start < 20 || start > len(b) || start > int(length) {
			return ip{}
		}
		return ip{start, uint32(length), b[9], binary.BigEndian.Uint16(b[6:])&0x3fff == 0}
	case len(b) >= 40 && b[0]>>4 == 6:
		next := b[6]
		extension := next == 0 || next == 43 || next == 44 || next == 51 || next == 60
		return ip{40, 40 + uint32(binary.BigEndian.Uint16(b[4:])), next, !extension}
	}
	return ip{}
}

// header returns the packet's path-wise header, or nil.
func (p ip) header(b []byte, port uint16) []byte {
	end := p.start + pathwise.Overhead
	if p.proto != protoUDP || !p.whole || end > len(b) || uint32(end) > p.length ||
		binary.BigEndian.Uint16(b[p.start+2:]) != port || !pathwise.IsHeader(b[p.start+udpHeaderLen:]) {
		return nil
	}
	return b[p.start+udpHeaderLen : end]
}

// flow reads the five-tuple, with the ports at offset l4. It fails if they are cut off.
func (p ip) flow(b []byte, proto uint8, l4 int, f *pathwise.Flow) bool {
	*f = pathwise.Flow{Proto: proto}
	if b[0]>>4 == 4 {
		f.Src[10], f.Src[11], f.Dst[10], f.Dst[11] = 0xff, 0xff, 0xff, 0xff
		copy(f.Src[12:], b[12:16])
		copy(f.Dst[12:], b[16:20])
	} else {
		f.Src, f.Dst = [16]byte(b[8:]), [16]byte(b[24:])
	}
	if !f.HasPorts() {
		return true
	}
	if l4+4 > len(b) || uint32(l4+4) > p.length {
		return false
	}
	f.SrcPort, f.DstPort = binary.BigEndian.Uint16(b[l4:]), binary.BigEndian.Uint16(b[l4+2:])
	return true
}

// rewrite sets the IP header's protocol and length. It mends the IPv4 checksum
// by difference (RFC 1624), so that a wrong one stays wrong.
func rewrite(b []byte, proto uint8, length uint32) {
	if b[0]>>4 == 6 {
		binary.BigEndian.PutUint16(b[4:], uint16(length-40))
		b[6] = proto
		return
	}
	sum := uint32(^binary.BigEndian.Uint16(b[10:])) +
		uint32(^binary.BigEndian.Uint16(b[2:])) + length + uint32(^uint16(b[9])) + uint32(proto)
	sum = sum&0xffff + sum>>16
	binary.BigEndian.PutUint16(b[10:], ^uint16(sum+sum>>16))
	binary.BigEndian.PutUint16(b[2:], uint16(length))
	b[9] = proto
}
