package decode

import (
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

func hop(node, latency uint32) inthdr.Hop {
	return inthdr.Hop{Node: node, In: 1, Out: 2, Latency: latency}
}

func timedHop(node, latency uint32, ingress, egress uint64) inthdr.Hop {
	return inthdr.Hop{Node: node, Latency: latency, Ingress: ingress, Egress: egress}
}

const (
	latencyOnly = inthdr.NodeID | inthdr.Latency
	timesOnly   = inthdr.NodeID | bothTimes
)

// stream sends a report every 10 ms for a second. hops gets the time in microseconds.
func (r *rig) stream(bitmap inthdr.Bitmap, hops func(us uint64) []inthdr.Hop) *rig {
	for n := range uint32(100) {
		r.wait(9 * time.Millisecond)
		r.feed(reportFrame("192.0.2.1", stackReport(n, 1000, 0x20, bitmap, hops(uint64(n)*10_000)...)))
	}
	return r.done()
}

func TestUnitHoldsFromTheFirstSighting(t *testing.T) {
	for name, c := range map[string]struct {
		bitmap     inthdr.Bitmap
		hop        func(us uint64) inthdr.Hop
		want, unit string
		assumed    bool
	}{
		"nothing to go by": {latencyOnly, func(uint64) inthdr.Hop { return hop(1, 800) }, "1:800ns", "ns", true},
		"nanoseconds":      {latencyOnly | timesOnly, func(us uint64) inthdr.Hop { return timedHop(1, 800, 5000+us*1000, 5800+us*1000) }, "1:800ns", "ns", false},
		"microseconds":     {latencyOnly | timesOnly, func(us uint64) inthdr.Hop { return timedHop(1, 800, 5000+us, 5800+us) }, "1:800µs", "us", false},
		"mixed":            {latencyOnly | timesOnly, func(us uint64) inthdr.Hop { return timedHop(1, 8, 5000+us*1000, 13000+us*1000) }, "1:8µs", "us", false},
		"wrapping clock": {timesOnly, func(us uint64) inthdr.Hop {
			at := uint32(1<<32 - 500_000_300 + us*1000)
			return timedHop(1, 0, uint64(at), uint64(at+800))
		}, "1:800ns", "ns", false},
		"a clock that stands still": {latencyOnly | timesOnly, func(uint64) inthdr.Hop { return timedHop(1, 800, 1000, 1800) }, "1:800ns", "ns", true},
		"unavailable":               {latencyOnly, func(uint64) inthdr.Hop { return hop(1, 1<<32-1) }, "1:-", "", false},
		"always zero":               {latencyOnly, func(uint64) inthdr.Hop { return hop(1, 0) }, "1:-", "", false},
		"negative":                  {latencyOnly, func(uint64) inthdr.Hop { return hop(1, 1<<32-500) }, "1:-", "", false},
		"out of order":              {timesOnly, func(us uint64) inthdr.Hop { return timedHop(1, 0, 900+us, 800+us) }, "1:-", "", false},
		"uptime, no timestamps":     {latencyOnly, func(us uint64) inthdr.Hop { return hop(1, uint32(45_000_000+us)) }, "1:-", "", false},
		"long and steady":           {latencyOnly, func(uint64) inthdr.Hop { return hop(1, 45_000_000) }, "1:45ms", "ns", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig().stream(c.bitmap, func(us uint64) []inthdr.Hop { return []inthdr.Hop{c.hop(us)} })
			equal(t, "sightings", len(r.sightings), 100)
			for i := range r.sightings {
				if got := delays(&r.sightings[i]); got != c.want {
					t.Fatalf("sighting %d has %s, want %s", i, got, c.want)
				}
			}
			equal(t, "unit", r.Senders()[0].Unit, c.unit)
			equal(t, "assumed", r.Senders()[0].UnitAssumed, c.assumed)
		})
	}
}

func TestGrowingQueueIsNoUptime(t *testing.T) {
	r := newRig().stream(latencyOnly, func(us uint64) []inthdr.Hop { return []inthdr.Hop{hop(1, uint32(500+us))} })
	equal(t, "last delay", delays(&r.sightings[99]), "1:990.5µs")
}

func TestNodeWithoutTimestampsFollowsTheOthers(t *testing.T) {
	r := newRig().stream(latencyOnly|timesOnly, func(us uint64) []inthdr.Hop {
		return []inthdr.Hop{timedHop(1, 300, 0, 0), timedHop(2, 800, 5000+us, 5800+us)}
	})
	equal(t, "delays", delays(&r.sightings[0]), "1:300µs 2:800µs")
	contains(t, r.findings(), "node 1 is assumed to be in us")
}

func TestConfiguredUnits(t *testing.T) {
	r := newRig(config.Node{ID: model.NodeID(1), LatencyUnit: 8 * time.Nanosecond}, config.Node{ID: model.NodeID(2), Profile: "bmv2"},
		config.Node{ID: model.NodeAt(addr("192.0.2.1")), Address: addr("192.0.2.1").IP(), LatencyUnit: time.Millisecond})
	frame := func(seq uint32) []byte {
		return reportFrame("192.0.2.1", stackReport(seq, 1000, 0x20, latencyOnly, hop(1, 100), hop(2, 100), hop(3, 100)))
	}
	r.feed(frame(1)).Reconfigure(nil)
	r.feed(frame(2)).done()
	equal(t, "configured", delays(&r.sightings[0]), "1:800ns 2:100µs 3:100ms")
	equal(t, "reconfigured", delays(&r.sightings[1]), "1:100ns 2:100ns 3:100ns")
}
