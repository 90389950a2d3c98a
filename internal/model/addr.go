package model

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
)

// Addr is an IP address, with IPv4 in its IPv6-mapped form. Unlike
// netip.Addr it holds no pointer, so big tables cost the collector nothing to
// scan, and it hashes as two words.
type Addr struct{ Hi, Lo uint64 }

const mappedIPv4 = 0xffff << 32

// Addr4 reads the first four bytes of b as an IPv4 address.
func Addr4(b []byte) Addr { return Addr{Lo: mappedIPv4 | uint64(binary.BigEndian.Uint32(b))} }

// Addr6 reads the first sixteen bytes of b as an IPv6 address.
func Addr6(b []byte) Addr {
	return Addr{Hi: binary.BigEndian.Uint64(b), Lo: binary.BigEndian.Uint64(b[8:])}
}

// AddrOf converts from the standard type.
func AddrOf(ip netip.Addr) Addr {
	b := ip.As16()
	return Addr6(b[:])
}

// Is4 reports whether a is an IPv4 address.
func (a Addr) Is4() bool { return a.Hi == 0 && a.Lo>>32 == 0xffff }

// IP converts to the standard type.
func (a Addr) IP() netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], a.Hi)
	binary.BigEndian.PutUint64(b[8:], a.Lo)
	return netip.AddrFrom16(b).Unmap()
}

func (a Addr) String() string { return a.IP().String() }

// Compare orders addresses numerically.
func (a Addr) Compare(b Addr) int { return cmp.Or(cmp.Compare(a.Hi, b.Hi), cmp.Compare(a.Lo, b.Lo)) }

// Node identifies a switch, router or host: by the id in its telemetry or,
// if it sends none, by its address. The zero Node is "not known".
type Node Addr

// numbered is 100::/64, the discard prefix, which no real sender can have.
const numbered = 0x0100 << 48

// NodeID returns the node with the given id.
func NodeID(id uint64) Node { return Node{Hi: numbered, Lo: id} }

// NodeAt returns the node that is known only by its address.
func NodeAt(a Addr) Node { return Node(a) }

// onPath is the prefix of nodes that have neither an id nor an address.
const onPath = numbered | 1

// NodeOnPath returns a node known only as the hop-th, from 1, on the way
// between two numbered nodes. The code tells such ways apart.
func NodeOnPath(from, to, code uint16, hop uint8) Node {
	return Node{Hi: onPath, Lo: uint64(from)<<40 | uint64(to)<<24 | uint64(code)<<8 | uint64(hop)}
}

// ParseNode reads what [Node.String] writes.
func ParseNode(text string) (Node, error) {
	if text == "" {
		return Node{}, nil
	}
	if id, err := strconv.ParseUint(text, 10, 64); err == nil {
		return NodeID(id), nil
	}
	var from, to, code uint16
	var hop uint8
	if n, _ := fmt.Sscanf(text, "hop%d(%d>%d/%d)", &hop, &from, &to, &code); n >= 3 && NodeOnPath(from, to, code, hop).String() == text {
		return NodeOnPath(from, to, code, hop), nil
	}
	ip, err := netip.ParseAddr(text)
	if err != nil {
		return Node{}, fmt.Errorf("%q is neither a node id nor an address", text)
	}
	return NodeAt(AddrOf(ip)), nil
}

// Known reports whether n names a node.
func (n Node) Known() bool { return n != Node{} }

// ID returns the node's id, if it has one.
func (n Node) ID() (uint64, bool) { return n.Lo, n.Hi == numbered }

// String returns the id in decimal, the address, the place on a path, or "" for the zero Node.
func (n Node) String() string {
	if id, ok := n.ID(); ok {
		return strconv.FormatUint(id, 10)
	}
	if !n.Known() {
		return ""
	}
	if n.Hi != onPath {
		return Addr(n).String()
	}
	text := fmt.Sprintf("hop%d(%d>%d", uint8(n.Lo), uint16(n.Lo>>40), uint16(n.Lo>>24))
	if code := uint16(n.Lo >> 8); code != 0 {
		text += "/" + strconv.Itoa(int(code))
	}
	return text + ")"
}

// Compare orders nodes numerically.
func (n Node) Compare(o Node) int { return Addr(n).Compare(Addr(o)) }
