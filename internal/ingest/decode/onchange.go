package decode

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// cadence spots a switch that reports a flow only when something changes. Such
// a switch also repeats each flow about once a second, while the flow's IP ids
// show that other packets passed unreported.
type cadence struct {
	flows [256]struct {
		tag uint32
		id  uint16
		at  model.Time
	}
	// Of the reports that followed another of their flow, beats had that pattern.
	followed, beats uint32
}

// add takes a flow report, and says whether the sender seems to report on change.
func (c *cadence) add(flow *model.Flow, id uint16, at model.Time) bool {
	const (
		shortest, longest = 900 * time.Millisecond, 1300 * time.Millisecond
		enough, memory    = 4, 1 << 16
	)
	hash := flow.Hash(0)
	last := &c.flows[uint8(hash)]
	if tag := uint32(hash >> 32); last.tag != tag {
		last.tag = tag
	} else {
		c.followed++
		if gap := at.Sub(last.at); gap >= shortest && gap <= longest && id-last.id > 1 {
			c.beats++
		}
	}
	last.id, last.at = id, at
	if c.followed == memory {
		c.followed, c.beats = c.followed/2, c.beats/2
	}
	return c.beats >= enough && 3*c.beats >= c.followed
}

// sampling says which packets the report in hand speaks for.
func (d *Decoder) sampling(s *sender, o *observation) model.Sampling {
	switch {
	case s.profile != nil:
		s.onChange = s.profile.OnChange
	case d.reader.Version == report.V05 && d.report.Flags == report.Tracked && d.quoted.Version == 4:
		if s.cadence == nil {
			s.cadence = new(cadence)
		}
		s.onChange = s.cadence.add(&o.Flow, uint16(d.quoted.ID), o.Time)
	}
	if s.onChange {
		return model.OnChange
	}
	return model.PerPacket
}
