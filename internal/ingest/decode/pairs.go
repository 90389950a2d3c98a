package decode

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// A sink may send the stack in one report and its own hop in another, one
// right after the other and in either order. pairWait is how long the first waits.
const pairWait = 20 * time.Millisecond

// half is a report that may be one of such a pair.
type half struct {
	observation
	ingress uint64
	waiting bool
}

// pairs takes o if it is, or may be, half of a pair.
func (d *Decoder) pairs(s *sender, o *observation, hasOwn bool) bool {
	ingress := d.report.Hop.Ingress
	isStack := o.Kind == model.WholePath && !hasOwn && (s.postcards > 0 || d.reader.Version == report.V05 && ingress != 0)
	if !isStack && (o.Kind != model.Postcard || !s.splits) {
		return false
	}
	if s.splits = true; s.half == nil {
		s.half = new(half)
	}
	h := s.half
	// One of the two may quote the packet with its telemetry and the other without.
	same := h.Packet == o.Packet || ingress != 0 && h.ingress == ingress && h.Flow == o.Flow
	if h.waiting && h.Kind != o.Kind && same {
		h.waiting = false
		if isStack {
			d.emit(joinOwn(o, &h.raw[0]))
		} else {
			d.emit(joinOwn(&h.observation, &o.raw[0]))
		}
		return true
	}
	if h.waiting {
		d.emit(&h.observation)
	}
	raw, hops := h.raw[:0], h.Hops[:0]
	*h = half{observation: *o, ingress: ingress, waiting: true}
	h.raw, h.Hops = append(raw, o.raw...), hops
	if !s.listed {
		s.listed, d.held = true, append(d.held, s)
	}
	return true
}

func joinOwn(stack *observation, own *inthdr.Hop) *observation {
	if top := &stack.raw[len(stack.raw)-1]; top.Has&inthdr.NodeID != 0 && top.Node == own.Node {
		complete(top, own)
	} else {
		stack.raw = append(stack.raw, *own)
	}
	return stack
}

// releaseHeld emits the halves that have waited since before a time.
func (d *Decoder) releaseHeld(before model.Time) {
	d.held = slices.DeleteFunc(d.held, func(s *sender) bool {
		if h := s.half; h.waiting && h.Time < before {
			h.waiting = false
			d.emit(&h.observation)
		}
		s.listed = s.half.waiting
		return !s.listed
	})
}
