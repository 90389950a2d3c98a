// Package relay is what a reshuffler and its collectors say to each other over
// UDP: bundles of records with their senders' identities, and pings that tell
// which collectors are alive. docs/cluster.md gives the layout. Nothing allocates.
package relay

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

var be = binary.BigEndian

// Kind is the fourth byte of a message. A changed layout gets a new kind.
type Kind uint8

// The kinds of message.
const (
	Bundle Kind = 1 + iota
	Ping
	Pong
)

// Sizes in bytes, and the most collectors whose keys fit in one ping.
const (
	HeaderLen  = 28
	ItemLen    = 41
	MaxMembers = 160
	// MaxData is the longest record that fits in a datagram.
	MaxData = 65507 - HeaderLen - ItemLen
)

// magic begins no version of any report.
const magic = "\xf7HS"

// Why a message could not be read.
var (
	ErrShort = errors.New("a reshuffler's message is cut short")
	ErrKind  = errors.New("a reshuffler's message is of a later version")
)

// Header begins every message.
type Header struct {
	Kind Kind
	// Boot changes when the reshuffler starts again. A pong repeats the ping's.
	Boot uint64
	// View is a hash of the collectors that have a share, and Member is the key
	// of the one that the message is to or from.
	View, Member uint64
}

// Is reports whether a UDP payload is meant as a message.
func Is(b []byte) bool { return len(b) > len(magic) && string(b[:len(magic)]) == magic }

// Parse reads the header of a payload for which [Is] holds, and returns the rest.
func (h *Header) Parse(b []byte) (body []byte, err error) {
	if len(b) < HeaderLen {
		return nil, ErrShort
	}
	if *h = (Header{Kind(b[3]), be.Uint64(b[4:]), be.Uint64(b[12:]), be.Uint64(b[20:])}); h.Kind < Bundle || h.Kind > Pong {
		return nil, ErrKind
	}
	return b[HeaderLen:], nil
}

// Append writes the header.
func (h *Header) Append(b []byte) []byte {
	b = append(append(b, magic...), byte(h.Kind))
	return be.AppendUint64(be.AppendUint64(be.AppendUint64(b, h.Boot), h.View), h.Member)
}

// AppendPing writes a ping's body: the port to answer to, and the view's keys.
func AppendPing(b []byte, port uint16, members []uint64) []byte {
	b = be.AppendUint16(b, port)
	for _, key := range members {
		b = be.AppendUint64(b, key)
	}
	return b
}

// ParsePing reads a ping's body, appending its keys to members.
func ParsePing(b []byte, members []uint64) (port uint16, _ []uint64, err error) {
	if len(b) < 2 || len(b)%8 != 2 || len(b)/8 > MaxMembers {
		return 0, members, ErrShort
	}
	for at := 2; at < len(b); at += 8 {
		members = append(members, be.Uint64(b[at:]))
	}
	return be.Uint16(b), members, nil
}

// Flags describe an item.
type Flags uint8

// The flags.
const (
	// IP says that the data is a whole IP packet, and not a UDP payload.
	IP Flags = 1 << iota
	// Numbered says that the Account is set, and stands in for the data's own sequence number.
	Numbered
	// Sequenced says that the sender numbers its reports.
	Sequenced
	// Copy marks a path-wise report from a node whose ports and drops another collector writes.
	Copy
)

// Item is one record in a bundle, or the part of a path-wise report that is for one collector.
type Item struct {
	Flags Flags
	// From is the sender, or zero if the sender is the reshuffler itself.
	From model.Addr
	// Age is how long the reshuffler had held it.
	Age time.Duration
	// Part is, in a Copy, how many of the records are copies.
	Part uint16
	Account
	Data []byte
}

// Account keeps a sender's losses known when its records are shared out. All its counts run on, and wrap.
type Account struct {
	// Number counts the sender's items to this collector.
	Number uint32
	// Heard and Lost count all of the sender's records, as far as the reshuffler.
	Heard, Lost uint32
	// Charged is the part of Lost that this collector is to write down.
	Charged uint32
}

// Append writes an item, whose data must be no longer than [MaxData].
func (it *Item) Append(b []byte) []byte {
	b = be.AppendUint16(append(b, byte(it.Flags)), uint16(len(it.Data)))
	b = be.AppendUint64(be.AppendUint64(b, it.From.Hi), it.From.Lo)
	b = be.AppendUint16(be.AppendUint32(b, uint32(min(max(it.Age, 0), time.Hour)/time.Microsecond)), it.Part)
	b = be.AppendUint32(be.AppendUint32(be.AppendUint32(be.AppendUint32(b, it.Number), it.Heard), it.Lost), it.Charged)
	return append(b, it.Data...)
}

// Parse reads the first item of a bundle's body, and returns the rest.
func (it *Item) Parse(b []byte) (rest []byte, err error) {
	if len(b) < ItemLen || len(b) < ItemLen+int(be.Uint16(b[1:])) {
		return nil, ErrShort
	}
	end := ItemLen + int(be.Uint16(b[1:]))
	*it = Item{
		Flags: Flags(b[0]), From: model.Addr6(b[3:]), Age: min(time.Duration(be.Uint32(b[19:]))*time.Microsecond, time.Hour), Part: be.Uint16(b[23:]),
		Account: Account{be.Uint32(b[25:]), be.Uint32(b[29:]), be.Uint32(b[33:]), be.Uint32(b[37:])}, Data: b[ItemLen:end:end],
	}
	return b[end:], nil
}
