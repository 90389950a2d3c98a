// Package order is the signed UDP messages that ask an agent to inject a probe
// or to mark traffic. docs/probes.md gives the layout and the defence against replay.
package order

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"github.com/hopsight/hopsight/internal/wire/stamp"
)

// Kind says what an order asks.
type Kind uint8

// The kinds.
const (
	// Hello asks for the agent's Boot and clock. It changes nothing.
	Hello Kind = iota + 1
	// Inject has an IP packet as its body, and gets no answer.
	Inject
	// Mark has a duration in ns, in 8 bytes, and then a filter. No duration lifts the mark.
	Mark
	// Answer has the ID of its order, and the agent's clock as its Deadline. Its
	// body is a refusal in words, or to a Hello the [Terms].
	Answer
)

const (
	// MaxLife is how far ahead an order's deadline may be.
	MaxLife = 10 * time.Second
	// MaxMark is the longest that a mark lasts.
	MaxMark = 10 * time.Minute

	headerLen = stamp.Len + 1 + 4 + 16 + 8 + 8
)

var be = binary.BigEndian

// ErrUnsigned is a message that is no order, or was not signed with this key.
var ErrUnsigned = errors.New("not signed with this key")

// Key signs orders. It prints as nothing of use, however it is formatted.
type Key struct{ secret func() []byte }

// NewKey returns the key with a secret.
func NewKey(secret []byte) Key { return Key{func() []byte { return secret }} }

func (k Key) sign(to, message []byte) []byte {
	mac := hmac.New(sha256.New, k.secret())
	mac.Write(message)
	return mac.Sum(to)
}

// Order is one message.
type Order struct {
	// Stamp comes first, so that a copy of a probe's wrapping says whose it is.
	Stamp stamp.Stamp
	Kind  Kind
	Node  uint32
	// Boot is drawn anew each time that the agent starts.
	Boot [16]byte
	// Deadline is on the agent's clock, in ns.
	Deadline int64
	// ID is random. An agent obeys each once.
	ID   uint64
	Body []byte
}

// Seal returns the order, signed.
func (o *Order) Seal(k Key) []byte {
	b := be.AppendUint32(append(o.Stamp.Append(nil), byte(o.Kind)), o.Node)
	b = be.AppendUint64(be.AppendUint64(append(b, o.Boot[:]...), uint64(o.Deadline)), o.ID)
	b = append(b, o.Body...)
	return k.sign(b, b)
}

// Open checks a message's signature and reads it. The body points into b.
func Open(k Key, b []byte) (Order, error) {
	end := len(b) - sha256.Size
	s, ok := stamp.Parse(b)
	if !ok || end < headerLen || !hmac.Equal(b[end:], k.sign(nil, b[:end])) {
		return Order{}, ErrUnsigned
	}
	h := b[stamp.Len:]
	return Order{
		Stamp: s, Kind: Kind(h[0]), Node: be.Uint32(h[1:]), Boot: [16]byte(h[5:]),
		Deadline: int64(be.Uint64(h[21:])), ID: be.Uint64(h[29:]), Body: b[headerLen:end],
	}, nil
}

// Terms is what an agent accepts.
type Terms struct {
	Probes, Marks bool
	// Rate is the most orders a second.
	Rate uint16
}

// Append encodes the terms.
func (t Terms) Append(b []byte) []byte {
	var flags byte
	if t.Probes {
		flags |= 1
	}
	if t.Marks {
		flags |= 2
	}
	return be.AppendUint16(append(b, flags), t.Rate)
}

// ParseTerms reads terms. Those that are cut short accept nothing.
func ParseTerms(b []byte) Terms {
	if len(b) < 3 {
		return Terms{}
	}
	return Terms{Probes: b[0]&1 != 0, Marks: b[0]&2 != 0, Rate: be.Uint16(b[1:])}
}

// MarkBody returns the body of a [Mark].
func MarkBody(filter string, length time.Duration) []byte {
	return append(be.AppendUint64(nil, uint64(length)), filter...)
}

// ParseMark reads the body of a [Mark].
func ParseMark(b []byte) (filter string, length time.Duration, err error) {
	if len(b) < 8 || be.Uint64(b) > uint64(MaxMark) {
		return "", 0, errors.New("a mark lasts at most " + MaxMark.String())
	}
	return string(b[8:]), time.Duration(be.Uint64(b)), nil
}
