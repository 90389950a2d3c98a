package reshuffle

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/relay"
)

const (
	// settleTime covers the packets that were in flight when flows changed
	// collectors, and the summaries from which their accounts start again.
	settleTime = 3 * time.Second
	// cutOffAfter is how long without a ping it takes to doubt that records get here.
	cutOffAfter = 3 * pingEvery
	// directMemory is how long one sender that bypasses the reshufflers counts for.
	directMemory = time.Minute
	// maxAge keeps a record within the time in which it can still be judged.
	maxAge = 10 * time.Second
)

var errPong = errors.New("a collector's answer, which is for a reshuffler")

// Inlet takes reshufflers' messages into a collector. It is for one goroutine.
type Inlet struct {
	// Reply sends a datagram from the address that the collector listens on.
	Reply func(payload []byte, to netip.AddrPort)

	header           relay.Header
	item             relay.Item
	view, member     uint64
	members, scratch []uint64
	fed              bool
	// When a message last came, the view last changed, the decoder was last
	// told so, and a sender last spoke directly.
	heard, changed, told, direct model.Time
}

// Message takes a UDP payload for which [relay.Is] holds. The items before a fault are used.
func (in *Inlet) Message(d *decode.Decoder, t model.Time, from model.Addr, b []byte) error {
	h := &in.header
	body, err := h.Parse(b)
	switch {
	case err != nil:
		return err
	case h.Kind == relay.Pong:
		return errPong
	case h.Kind == relay.Ping:
		return in.ping(d, t, from, body)
	}
	in.note(d, t)
	for in.fed = true; len(body) > 0; {
		if body, err = in.item.Parse(body); err != nil {
			return err
		}
		if in.item.From == (model.Addr{}) {
			in.item.From = from
		}
		d.Relayed(t.Add(-min(in.item.Age, maxAge)), h.Boot, &in.item)
	}
	return nil
}

func (in *Inlet) ping(d *decode.Decoder, t model.Time, from model.Addr, body []byte) error {
	port, members, err := relay.ParsePing(body, in.scratch[:0])
	if err != nil {
		return err
	}
	in.note(d, t)
	if in.scratch = members; !slices.Equal(members, in.members) {
		in.members = slices.Clone(members)
	}
	in.header.Kind = relay.Pong
	in.Reply(in.header.Append(nil), netip.AddrPortFrom(from.IP(), port))
	return nil
}

// note watches for flows changing hands. Two reshufflers that disagree split
// the records of one packet, and show as a view that never stops changing.
func (in *Inlet) note(d *decode.Decoder, t model.Time) {
	h := &in.header
	// After a silence the view may have changed and changed back.
	if in.heard != 0 && (h.View != in.view || t.Sub(in.heard) > cutOffAfter) {
		if in.fed {
			in.changed = t
		}
		if t.Sub(in.told) >= pingEvery/2 {
			in.told = t
			d.HandOver(t)
		}
	}
	in.view, in.member, in.heard = h.View, h.Member, max(in.heard, t)
}

// Direct says that telemetry came straight from its sender.
func (in *Inlet) Direct(t model.Time) { in.direct = t }

// Share returns the collector's key and the keys of all that have a share. The
// key is 0 unless reshufflers are its only source, as only then can others stand
// in for it. Unsettled says that it cannot vouch for its share.
func (in *Inlet) Share(now model.Time) (member uint64, view []uint64, unsettled bool) {
	unsettled = in.changed != 0 && now.Sub(in.changed) < settleTime
	if in.heard == 0 || in.direct != 0 && now.Sub(in.direct) < directMemory {
		return 0, in.members, unsettled
	}
	return in.member, in.members, unsettled || now.Sub(in.heard) > cutOffAfter
}
