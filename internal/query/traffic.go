package query

import (
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Traffic is the totals of some flows over a range.
type Traffic struct {
	// The packets that were seen and not found lost.
	Packets uint64 `json:"packets"`
	// Absent if the telemetry gives no sizes, as is bps.
	Bytes *uint64 `json:"bytes,omitempty"`
	Lost  uint64  `json:"lost"`
	// The share lost, from 0 to 1, of the packets whose loss would have shown. Absent if none would.
	Loss *float64 `json:"loss,omitempty"`
	// The mean rate from first to last.
	Bps *float64 `json:"bps,omitempty"`
	// Absent if no delay was measured.
	Delay *Delay     `json:"delay,omitempty"`
	First model.Time `json:"first"`
	Last  model.Time `json:"last"`
	// Which delay was measured, and how it was sampled.
	Measured string `json:"measured"`
}

// Delay sums up packets' delays. Percentiles are within 2%.
type Delay struct {
	// How many packets were timed.
	Count uint64        `json:"count"`
	Min   time.Duration `json:"min_ns"`
	P50   time.Duration `json:"p50_ns"`
	P95   time.Duration `json:"p95_ns"`
	P99   time.Duration `json:"p99_ns"`
	Max   time.Duration `json:"max_ns"`
}

// tally adds up flow rows.
type tally struct {
	span                 model.Span
	packets, bytes, lost uint64
	watched              uint64 // offered packets whose loss would have shown
	delay                model.Histogram
	kinds, samplings     uint16 // a bit for each that occurs
}

func (t *tally) add(r *model.FlowRow) {
	t.span = t.span.Union(r.Span)
	t.packets += r.Packets
	t.bytes += r.Bytes
	t.lost += r.Lost
	if r.ShowsLoss || r.Lost > 0 {
		t.watched += r.Packets + r.Lost
	}
	t.delay.Merge(&r.Delay)
	if r.Delay.Count > 0 {
		t.kinds |= 1 << r.DelayKind
	}
	t.samplings |= 1 << r.Sampling
}

func (t *tally) seen() bool { return t.packets+t.lost > 0 }

// loss is the share lost. Where most traffic could not show its loss, a lone
// drop report is set against all of it rather than against itself.
func (t *tally) loss() float64 {
	if t.watched < 2*t.lost {
		return share(t.lost, t.packets+t.lost)
	}
	return share(t.lost, t.watched)
}

func (t *tally) traffic() Traffic {
	out := Traffic{Packets: t.packets, Lost: t.lost, First: t.span.Start, Last: t.span.End, Measured: t.measured()}
	if model.Sized(t.packets, t.bytes) {
		out.Bytes, out.Bps = new(t.bytes), new(rate(float64(t.bytes), t.span.Duration()))
	}
	if t.watched > 0 {
		out.Loss = new(t.loss())
	}
	if h := &t.delay; h.Count > 0 {
		out.Delay = &Delay{Count: h.Count, Min: h.Min, P50: h.Quantile(0.5), P95: h.Quantile(0.95), P99: h.Quantile(0.99), Max: h.Max}
	}
	return out
}

func (t *tally) measured() string {
	var kinds, samplings []string
	for bit := range uint8(16) {
		if t.kinds>>bit&1 == 1 {
			kinds = append(kinds, model.DelayKind(bit).String())
		}
		if t.samplings>>bit&1 == 1 {
			samplings = append(samplings, model.Sampling(bit).String())
		}
	}
	if samplings == nil {
		return "nothing"
	}
	if kinds == nil {
		kinds = []string{"no delay"}
	}
	return strings.Join(kinds, " and ") + "; " + strings.Join(samplings, " and ")
}

func share(part, whole uint64) float64 { return float64(part) / float64(max(whole, 1)) }

func rate(bytes float64, over time.Duration) float64 {
	if over <= 0 {
		return 0
	}
	return bytes * 8 / over.Seconds()
}

// TrafficSeries is some flows' traffic over time. A row that is wider than a
// step is spread evenly, so counts may have fractions.
type TrafficSeries struct {
	Bps     Series `json:"bps"`
	Packets Series `json:"packets"`
	Lost    Series `json:"lost"`
	// The share lost, from 0 to 1.
	Loss Series `json:"loss"`
	P50  Series `json:"p50_ns"`
	P95  Series `json:"p95_ns"`
	P99  Series `json:"p99_ns"`
	Max  Series `json:"max_ns"`
}

// course adds up flow rows along an axis.
type course struct {
	axis                 *Axis
	bytes, packets, lost Series
	delays               []model.Histogram
}

func newCourse(x *Axis) *course {
	return &course{axis: x, bytes: x.blanks(), packets: x.blanks(), lost: x.blanks(), delays: make([]model.Histogram, x.Points)}
}

func (c *course) add(r *model.FlowRow) {
	c.axis.spread(r.Span, func(i int, share float64) {
		if model.Sized(r.Packets, r.Bytes) {
			c.bytes.add(i, float64(r.Bytes)*share)
		}
		c.packets.add(i, float64(r.Packets)*share)
		if r.ShowsLoss || r.Lost > 0 {
			c.lost.add(i, float64(r.Lost)*share)
		}
		c.delays[i].Merge(&r.Delay)
	})
}

func (c *course) quantile(q float64) Series {
	s := c.axis.blanks()
	for i := range c.delays {
		if c.delays[i].Count > 0 {
			s[i] = float64(c.delays[i].Quantile(q))
		}
	}
	return s
}

// series ends the course.
func (c *course) series() TrafficSeries {
	loss := c.axis.blanks()
	for i := range loss {
		loss[i] = c.lost[i] / (c.packets[i] + c.lost[i])
	}
	return TrafficSeries{Bps: c.axis.toRates(c.bytes), Packets: c.packets, Lost: c.lost, Loss: loss,
		P50: c.quantile(0.5), P95: c.quantile(0.95), P99: c.quantile(0.99), Max: c.quantile(1)}
}
