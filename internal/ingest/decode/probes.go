package decode

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

// WatchProbes has every copy of a probe passed to f, with the id of its run.
func (d *Decoder) WatchProbes(f func(run uint64, c model.ProbeCopy)) { d.watchProbes = f }

// sightProbe takes a copy of a probe. It makes no journey: a probe is nobody's
// traffic, and one that is bounced would read as a loop.
func (d *Decoder) sightProbe(s *sender, h *mirror.Header) {
	if d.watchProbes == nil {
		return
	}
	var outer packet.Packet
	if d.quoted.bare {
		_ = outer.ParseIP(d.quoted.frame)
	} else {
		_ = outer.ParseEthernet(d.quoted.frame)
	}
	found, ok := stamp.Find(outer)
	if !ok {
		return
	}
	c := model.ProbeCopy{
		Time: d.in.time, From: d.in.from.String(), Index: found.Index, Wraps: found.Wraps, TTL: outer.TTL, Egress: h.Egress,
		Received: s.records, Lost: s.lost, Numbered: s.counts,
	}
	if ticks := [...]time.Duration{100 * time.Microsecond, 100}; h.Kind == mirror.ERSPAN3 && int(h.Granularity) < len(ticks) && h.Timestamp != 0 {
		c.Clock, c.Tick = h.Timestamp, ticks[h.Granularity]
	}
	d.watchProbes(found.Run, c)
}
