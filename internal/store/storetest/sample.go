package storetest

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Start is when the sample begins: 2026-01-05 02:14:00 UTC.
const Start = model.Time(1767579240 * time.Second)

// Slot is the width of a sample batch.
const Slot = 100 * time.Millisecond

func addr(text string) model.Addr { return model.AddrOf(netip.MustParseAddr(text)) }

var (
	flows = []model.Flow{
		{Src: addr("10.1.0.1"), Dst: addr("10.3.0.1"), Proto: 6, SrcPort: 40000, DstPort: 443, Kind: model.PortFlow},
		{Src: addr("10.3.0.1"), Dst: addr("10.1.0.1"), Proto: 17, SrcPort: 53, DstPort: 65535, Kind: model.PortFlow},
		{Src: addr("2001:db8::1"), Dst: addr("ff02::2"), Proto: 58, Kind: model.ProtoFlow},
		{Src: addr("192.0.2.1"), Dst: addr("255.255.255.255"), Kind: model.HostFlow},
		model.FlowNumbered(model.NodeID(1), model.NodeID(3), 443),
		{},
	}
	paths = []*model.Path{
		model.NewPath([]model.Step{{Node: model.NodeID(1), In: 1, Out: 2}, {Node: model.NodeID(2), In: 3, Out: 4}, {Node: model.NodeID(3), In: 5, Out: 0}}, false),
		model.NewPath([]model.Step{{Node: model.NodeID(3), In: model.NoPort, Out: model.NoPort}, {Node: model.NodeID(2), In: model.NoPort, Out: model.NoPort}, {Node: model.NodeID(1<<64 - 1)}}, false),
		model.NewPath([]model.Step{{Node: model.NodeAt(addr("192.0.2.9")), In: 7, Out: 8}, {}}, true),
		model.NewPath(nil, true),
	}
)

// Batch returns the nth batch of a seeded sample that uses every field of
// every record. No two of its records could be merged within a slot.
func Batch(n int) *model.Batch {
	rng := rand.New(rand.NewPCG(7, uint64(n)))
	span := model.Span{Start: Start.Add(time.Duration(n) * Slot), End: Start.Add(time.Duration(n+1) * Slot)}
	stats := func() model.HopStats {
		return model.HopStats{DelaySum: time.Duration(rng.IntN(1e9)), DelayMax: time.Duration(rng.IntN(1e6)),
			Delays: rng.Uint32N(1000), QueueMax: rng.Uint32(), Marks: model.HopMarks(rng.IntN(32))}
	}
	b := &model.Batch{Now: span.End}
	for i, flow := range flows {
		path := paths[(i+n/10)%len(paths)]
		row := model.FlowRow{Span: span, Flow: flow, Path: path, Packets: rng.Uint64N(1000), Bytes: rng.Uint64N(1 << 40),
			Lost: rng.Uint64N(3), LostBytes: rng.Uint64N(3000), DelayKind: model.DelayKind(i % 5), Sampling: model.Sampling(i % 5), ShowsLoss: i%2 == 0}
		journey := model.Journey{Time: span.Start.Add(time.Duration(i) * time.Millisecond), Flow: flow, Length: rng.Uint32N(9000), Weight: rng.Uint32N(9),
			Delay: time.Duration(rng.IntN(1e9)), DelayKind: row.DelayKind, Verdict: model.Verdict(i % 4), Sampling: row.Sampling,
			Interest: model.Interest(1 + i%3), Partial: path.Partial, ShowsLoss: row.ShowsLoss}
		for range i * 2 {
			row.Delay.Add(time.Duration(rng.IntN(5e6)), 1+rng.Uint32N(50))
		}
		for limit := range i % 3 {
			row.Tallies = append(row.Tallies, model.Tally{Limit: time.Duration(limit) * time.Millisecond, Late: rng.Uint64N(9)})
		}
		for _, step := range path.Steps {
			if i != 1 {
				row.Hops = append(row.Hops, stats())
			}
			journey.Hops = append(journey.Hops, model.Hop{Step: step, Delay: time.Duration(rng.IntN(1e6)), Clock: time.Duration(rng.Int64()),
				Queue: rng.Uint32(), QueueID: uint8(i), Has: model.HopFields(rng.IntN(16))})
		}
		drop := model.Drop{At: paths[i%3].Place(i % 2), Inferred: i%2 == 1, Class: model.DropClass(i % 3), Reason: "it's \"full\"; --\n\x1b[2J é (71)"}
		if journey.Verdict >= model.Dropped {
			journey.Drop, journey.Header = drop, []byte{0, 0xff, byte(i), byte(n)}
		}
		event := model.Event{Span: span, Kind: model.EventKind(i % 3), Flow: flow, Drop: drop, Count: 1 + rng.Uint64N(9), Of: uint64(i) * 100}
		if event.Kind != model.DropEvent {
			event.Path = path
		}
		if event.Kind == model.PathChangeEvent {
			event.Before = paths[0]
		}
		b.Flows, b.Journeys, b.Events = append(b.Flows, row), append(b.Journeys, journey), append(b.Events, event)
		b.Ports = append(b.Ports, model.PortRow{Span: span, Place: drop.At, Own: i%2 == 0, Packets: rng.Uint64N(1000),
			Bytes: rng.Uint64N(1 << 40), Drops: rng.Uint64N(5), Speed: uint64(i) * 1e9, HopStats: stats()})
		b.Coverage = append(b.Coverage, model.Coverage{Span: span, Sender: model.Sender{Addr: flow.Src, Node: drop.At.Node, Unit: uint8(i)},
			Received: rng.Uint64N(1000), Lost: rng.Uint64N(9), Rejected: rng.Uint64N(9), Sequenced: i%2 == 0})
	}
	return b
}

// Incident returns an incident that uses every field.
func Incident(id string, span model.Span) model.Incident {
	flow, place := flows[0].Label(model.Unnamed{}), paths[0].Place(1).Label(model.Unnamed{})
	culprit := model.Culprit{FlowLabel: flows[4].Label(model.Unnamed{}), Bps: 78e6, UsualBps: 15e6, AddedBytes: 1e6, Share: 0.75, Connections: 2}
	return model.Incident{
		ID: id, Span: span, Open: true, Verdict: "'; DROP TABLE incidents; -- <b>", Cause: model.Contention, Confidence: model.High,
		Breaches: []model.Breach{{SLO: "checkout", Kind: model.LatencyKind, Target: "p95 < 5ms", Worst: "31ms", Windows: 2}},
		At:       model.Location{PlaceLabel: place, Candidates: []model.PlaceLabel{place}},
		Path:     []model.PathHop{{PlaceLabel: place, Bad: true}},
		Affected: []model.Affected{{FlowLabel: flow, Packets: 167, Late: 58, Lost: 1}},
		Culprits: []model.Culprit{culprit}, Largest: []model.Culprit{culprit}, Bystanders: []model.FlowLabel{flow},
		Unlisted: model.Unlisted{Affected: 1, Culprits: 2, Bystanders: 3}, Evidence: []string{"One.", "Two."},
	}
}
