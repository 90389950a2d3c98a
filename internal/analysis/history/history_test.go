package history

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

func span(from, to time.Duration) model.Span {
	return model.Span{Start: model.Time(from), End: model.Time(to)}
}

func TestATimelineStaysSmallAndKeepsItsTotals(t *testing.T) {
	for _, width := range []time.Duration{time.Millisecond, 100 * time.Millisecond, 3 * time.Second} {
		var line Timeline
		random := rand.New(rand.NewPCG(1, uint64(width)))
		const length = 90 * time.Second
		for now := width; now <= length; now += width {
			late := min(now-width, width*time.Duration(random.IntN(3)))
			line.add(span(now-width-late, now-late), Traffic{Bytes: 1000 * width.Seconds()}, model.Time(now))
		}
		buckets := make([]float64, 9)
		line.Spread(span(0, length), buckets)
		if total := line.In(span(0, length)).Bytes; math.Abs(total-90000) > 90 || cap(line.samples) > 2*maxSamples {
			t.Errorf("rows of %v: %v bytes in %d samples", width, total, cap(line.samples))
		}
		if width < time.Second && (slices.Min(buckets) < 9000 || slices.Max(buckets) > 11000) {
			t.Errorf("rows of %v: an even rate comes out as %v", width, buckets)
		}
	}
}

func TestEndedConnectionsFoldIntoTheirServiceAndThenGo(t *testing.T) {
	m := New()
	path := model.NewPath([]model.Step{{Node: model.NodeID(1), Out: 2}}, false)
	held := func() (series int, bytes float64) {
		for s := range m.Users(path.Place(0)) {
			series, bytes = series+1, bytes+s.In(span(0, time.Hour)).Bytes
		}
		return series, bytes
	}
	for i := range 60 {
		now := time.Duration(i+1) * time.Second
		flow := model.Flow{SrcPort: uint16(40000 + i), DstPort: 443, Kind: model.PortFlow}
		m.Add(&model.Batch{Now: model.Time(now), Flows: []model.FlowRow{{Span: span(now-time.Second, now), Flow: flow, Path: path, Packets: 1, Bytes: 100}}})
		m.Sweep(model.Time(now))
	}
	if series, bytes := held(); series > 26 || bytes != 6000 {
		t.Errorf("%d series hold %v bytes, want at most 26 and 6,000", series, bytes)
	}
	m.Sweep(model.Time(time.Minute + 2*Retention))
	if series, _ := held(); series != 0 || len(m.flows)+len(m.routes)+len(m.byNode) != 0 {
		t.Errorf("%d series outlive retention", series)
	}
}
