package pathwise

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// lastingWait is longer than a sink takes to answer, or to restart.
	lastingWait = 4 * time.Second
	// withheldFor is how long a source is still said to have gone unanswered.
	withheldFor = 15 * time.Minute
)

// Withheld is the packets that a source left untagged because a sink kept silent.
type Withheld struct {
	Packets uint64
	// To is the destination of the latest, and Last its time.
	To   model.Addr
	Last model.Time
}

// wait is a flow's run of packets with no tagged one among them.
type wait struct {
	since            model.Time
	packets, counted uint64
}

// noteWithheld must come before o takes in the totals of s.
func (n *node) noteWithheld(o *origin, s *wire.Sent, last model.Time) {
	w := &o.wait
	if !s.Withheld || s.Packets > o.packets || w.since == 0 {
		*w = wait{since: last}
		return
	}
	w.packets += s.Untagged - min(o.untagged, s.Untagged)
	// Each packet of a sparse flow finds the last lease run out, and that is no fault.
	if waited := last.Sub(w.since); waited >= lastingWait && float64(w.packets) >= waited.Seconds() && w.packets > w.counted {
		n.withheld = Withheld{n.withheld.Packets + w.packets - w.counted, model.Addr6(s.Key.Dst[:]), last}
		w.counted = w.packets
	}
}
