package psa

import (
	"errors"
	"fmt"

	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// Frames between a switch and its exporter: see hs_ask_t and hs_envelope_t in p4/hopsight/headers.p4.
const (
	// EtherType is IEEE 802's first for local experiments.
	EtherType = 0x88b5
	version   = 1

	ethernetLen = 14
	envelopeLen = 24
	keyLen      = 40
	countsLen   = 48
	askLen      = 8 + keyLen + countsLen
)

type askKind uint8

const (
	askHello askKind = 1 + iota
	askNext
	askPort
	askSource
	askSink
)

// ask reads registers, and comes back with what ingress keeps filled in.
type ask struct {
	kind  askKind
	found bool
	port  uint16
	id    uint32
	// key is a flow's. In a hello, the end of its source address is the new session, or 0.
	key    pathwise.Key
	counts [countsLen]byte
}

func (a *ask) appendFrame(b []byte) []byte {
	b = append(b, 0x02, 0, 0, 0, 0, 1, 0x02, 0, 0, 0, 0, 2) // any local addresses do
	b = append(be.AppendUint16(b, EtherType), byte(a.kind), 0)
	b = be.AppendUint32(be.AppendUint16(b, a.port), a.id)
	b = append(append(b, a.key.Src[:]...), a.key.Dst[:]...)
	b = be.AppendUint16(be.AppendUint16(b, a.key.SrcPort), a.key.DstPort)
	b = be.AppendUint16(append(b, a.key.Proto, a.key.Generation), a.key.Source)
	return append(b, a.counts[:]...)
}

// frame is one message from the switch.
type frame struct {
	// answers says that ask is set, and posted that the letter is from the outbox.
	answers, posted bool
	session         uint32
	// now is the switch's clock when the letter was written.
	now     int64
	number  uint32
	waiting uint16
	udpPort uint16
	ask     ask
	letter  []byte
}

var errShort = errors.New("it ends early")

// parse reads an Ethernet frame, and keeps part of it.
func (f *frame) parse(b []byte) error {
	if len(b) < ethernetLen+envelopeLen {
		return errShort
	}
	r := fields(b[ethernetLen:])
	if v := r.u8(); v != version {
		return fmt.Errorf("it is from version %d of the P4 program, and this exporter reads version %d", v, version)
	}
	flags, size := r.u8(), 4*int(r.u16())
	*f = frame{
		answers: flags&2 != 0, posted: flags&1 != 0,
		session: r.u32(), now: r.time(), number: r.u32(), waiting: r.u16(), udpPort: r.u16(),
	}
	if f.answers {
		if len(r) < askLen {
			return errShort
		}
		f.ask = ask{kind: askKind(r.u8()), found: r.u8() != 0, port: r.u16(), id: r.u32(), key: r.key(), counts: [countsLen]byte(r.take(countsLen))}
	}
	if len(r) < size {
		return errShort
	}
	f.letter = r.take(size)
	return nil
}

// fields reads big-endian numbers in turn. Its user has checked the length.
type fields []byte

func (r *fields) take(n int) (b []byte) {
	b, *r = (*r)[:n], (*r)[n:]
	return b
}

func (r *fields) u8() uint8   { return r.take(1)[0] }
func (r *fields) u16() uint16 { return be.Uint16(r.take(2)) }
func (r *fields) u32() uint32 { return be.Uint32(r.take(4)) }
func (r *fields) u64() uint64 { return be.Uint64(r.take(8)) }

// time keeps a clock far from overflowing, whatever was sent.
func (r *fields) time() int64 { return int64(r.u64() & (1<<62 - 1)) }

func (r *fields) key() (k pathwise.Key) {
	k.Flow = pathwise.Flow{Src: [16]byte(r.take(16)), Dst: [16]byte(r.take(16)), SrcPort: r.u16(), DstPort: r.u16(), Proto: r.u8()}
	k.Generation, k.Source = r.u8(), r.u16()
	return k
}

// place reads a count of hops and a path hash.
func (r *fields) place() (hops uint8, path uint32) {
	word := r.u32()
	return uint8(word>>24) & pathwise.MaxHops, word & (1<<24 - 1)
}
