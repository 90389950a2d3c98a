package sim

import (
	"encoding/binary"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

const (
	ethernetLen = 14
	ipLen       = 20
	udpLen      = 8
	tcpLen      = 20
	// stampLen is the only payload that is kept: the packet's number in its flow.
	stampLen = 8
	// frameRoom holds the headers with the longest stack that nodes will push.
	frameRoom = 896
	firstTTL  = 64
	protoTCP  = 6
	protoUDP  = 17
	ttlAt     = ethernetLen + 8
)

// packet is one packet on its way. Only its headers exist as bytes: their
// lengths speak for a payload that is never made.
type packet struct {
	next   *packet // in a queue, or among the free ones
	flow   *flow
	routes *scenario.Routes // those in force when it was sent, so a change makes no loop
	hash   uint64
	frame  []byte
	// bare is the length of frame without telemetry.
	bare    int
	in, out *port
	arrived time.Duration // at this node
	// It found that many packets in the queue, and waited so long behind them.
	found  int
	waited time.Duration
	held   bool
	history
	key   model.Flow
	store [frameRoom]byte
}

func (s *Sim) newPacket() *packet {
	p := s.free
	if p == nil {
		return new(packet)
	}
	s.free = p.next
	p.next, p.out, p.held, p.history = nil, nil, false, history{}
	return p
}

func (s *Sim) release(p *packet) { p.next, s.free = s.free, p }

// length returns the size of the whole frame on the wire.
func (p *packet) length() int { return p.flow.Size + len(p.frame) - p.bare }

// write makes the headers of the flow's nth packet.
func (p *packet) write(n uint64) {
	f, be := p.flow, binary.BigEndian
	l4Len := udpLen
	if f.Proto == protoTCP {
		l4Len = tcpLen
	}
	p.bare = ethernetLen + ipLen + l4Len + stampLen
	p.frame = p.store[:p.bare]
	putHeaders(p.frame, uint32(p.key.Src.Lo), uint32(p.key.Dst.Lo), f.Proto, uint16(n), f.Size)
	l4 := p.frame[ethernetLen+ipLen:]
	be.PutUint16(l4, p.key.SrcPort)
	be.PutUint16(l4[2:], p.key.DstPort)
	if f.Proto == protoTCP {
		const ackWithWindow = 0x5010ffff
		be.PutUint32(l4[4:], uint32(n)*uint32(f.Size-ethernetLen-ipLen-tcpLen))
		be.PutUint32(l4[8:], 1)
		be.PutUint64(l4[12:], ackWithWindow<<32)
	} else {
		be.PutUint32(l4[4:], uint32(f.Size-ethernetLen-ipLen)<<16)
	}
	be.PutUint64(l4[l4Len:], n)
}

// putHeaders writes the Ethernet and IPv4 headers of a frame of the given size.
func putHeaders(b []byte, src, dst uint32, proto uint8, id uint16, size int) {
	const localMAC, ipv4, dontFragment = 0x0200, 0x0800, 0x4000
	be := binary.BigEndian
	be.PutUint16(b, localMAC)
	be.PutUint32(b[2:], dst)
	be.PutUint16(b[6:], localMAC)
	be.PutUint32(b[8:], src)
	be.PutUint16(b[12:], ipv4)
	ip := b[ethernetLen : ethernetLen+ipLen]
	words := [5]uint32{0x4500<<16 | uint32(size-ethernetLen), uint32(id)<<16 | dontFragment, firstTTL<<24 | uint32(proto)<<16, src, dst}
	var sum uint32
	for i, w := range words {
		be.PutUint32(ip[4*i:], w)
		sum += w>>16 + w&0xffff
	}
	sum = sum>>16 + sum&0xffff
	be.PutUint16(ip[10:], ^uint16(sum+sum>>16))
}

// age takes one from the TTL and mends the checksum, as in RFC 1141.
func (p *packet) age() {
	p.frame[ttlAt]--
	sum := uint32(binary.BigEndian.Uint16(p.frame[ttlAt+2:])) + 0x100
	binary.BigEndian.PutUint16(p.frame[ttlAt+2:], uint16(sum+(sum+1)>>16))
}
