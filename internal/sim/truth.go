package sim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

// Truth is what happened to the packets of a run, whatever was planned and
// whatever the telemetry said. Delays are the time inside nodes.
type Truth struct {
	Scenario  string    `json:"scenario"`
	Seed      uint64    `json:"seed"`
	Telemetry Telemetry `json:"telemetry"`
	model.Span
	Stats  Stats       `json:"stats"`
	Faults []TrueFault `json:"faults"`
	SLOs   []TrueSLO   `json:"slos"`
	Flows  []TrueFlow  `json:"flows"`
}

// TrueFault is a fault that touched packets, or a spell of contention.
type TrueFault struct {
	Cause model.Cause      `json:"cause"`
	At    model.PlaceLabel `json:"at"`
	// AlsoAt lists other ports that place it as well: the loop's other half,
	// or the old and the new way out of each node at which paths part.
	AlsoAt []model.PlaceLabel `json:"also_at,omitempty"`
	// Span runs from the first packet that it touched to the last.
	model.Span
	Packets uint64        `json:"packets"`
	Lost    uint64        `json:"lost"`
	Peak    time.Duration `json:"peak_delay_ns"`
	// Broke names the objectives that it broke.
	Broke    []string      `json:"broke"`
	Culprits []TrueCulprit `json:"culprits"`
	// Follows is the cause, a loop or a path change, that brought most of a contention's load.
	Follows model.Cause `json:"follows,omitempty"`
}

// Harmful reports whether the fault broke an objective, lost a packet or sent one round a loop.
func (f *TrueFault) Harmful() bool { return len(f.Broke) > 0 || f.Lost > 0 || f.Cause == model.Loop }

// TrueCulprit is a flow that put bytes above its usual rate into a long queue.
type TrueCulprit struct {
	model.FlowLabel
	AddedBytes  uint64 `json:"added_bytes"`
	Unmonitored bool   `json:"unmonitored,omitempty"`
}

// Percentiles describes the delays of delivered packets.
type Percentiles struct {
	P50 time.Duration `json:"p50_ns"`
	P95 time.Duration `json:"p95_ns"`
	P99 time.Duration `json:"p99_ns"`
	Max time.Duration `json:"max_ns"`
}

// TrueSLO is how an objective fared.
type TrueSLO struct {
	Name      string      `json:"name"`
	State     model.State `json:"state"`
	Delivered uint64      `json:"delivered"`
	Lost      uint64      `json:"lost"`
	Percentiles
	Broken []BrokenWindow `json:"broken_windows"`
}

// BrokenWindow is one window in which an objective broke.
type BrokenWindow struct {
	model.Span
	Packets uint64 `json:"delivered"`
	Lost    uint64 `json:"lost"`
	Percentiles
}

// TrueFlow is how one flow fared, over all its connections.
type TrueFlow struct {
	model.FlowLabel
	Unmonitored bool   `json:"unmonitored,omitempty"`
	Sent        uint64 `json:"sent"`
	Delivered   uint64 `json:"delivered"`
	Lost        uint64 `json:"lost"`
	Percentiles
}

// Truth returns what happened in a finished run, or nil if the options did not ask for it.
func (s *Sim) Truth() *Truth {
	r := s.truth
	if r == nil {
		return nil
	}
	names := s.scenario.Config()
	t := &Truth{
		Scenario: s.scenario.Name, Seed: s.opts.Seed, Telemetry: s.opts.Telemetry, Stats: s.stats,
		Span:   model.Span{Start: s.opts.Start, End: s.Time()},
		Faults: []TrueFault{}, SLOs: []TrueSLO{}, Flows: []TrueFlow{},
	}
	for _, j := range r.judges {
		t.SLOs = append(t.SLOs, j.verdict())
	}
	for _, e := range r.effects {
		if e.packets > 0 {
			t.Faults = append(t.Faults, e.describe(s.opts.Start, names))
		}
	}
	slices.SortStableFunc(t.Faults, func(a, b TrueFault) int { return cmp.Compare(a.Start, b.Start) })
	for _, f := range r.flows {
		t.Flows = append(t.Flows, TrueFlow{
			FlowLabel: f.label(names), Unmonitored: f.Unmonitored,
			Sent: f.sent, Delivered: f.tally.delivered, Lost: f.tally.lost, Percentiles: f.tally.delays.percentiles(),
		})
	}
	return t
}

func (f *flow) label(names model.Names) model.FlowLabel {
	key := f.key
	if f.Connections > 1 || f.Lifetime > 0 {
		key.SrcPort = 0
	}
	return key.Label(names)
}

func (j *judge) verdict() TrueSLO {
	j.close()
	v := TrueSLO{
		Name: j.Name, State: model.Met, Delivered: uint64(j.all.seen), Lost: j.allLost,
		Percentiles: j.all.percentiles(), Broken: append([]BrokenWindow{}, j.broken...),
	}
	if len(v.Broken) > 0 {
		v.State = model.Broken
	} else if v.Delivered+v.Lost == 0 {
		v.State = model.Unknown
	}
	return v
}

func (e *effect) describe(start model.Time, names *config.Config) TrueFault {
	f := TrueFault{
		Cause: e.cause, Span: model.Span{Start: start.Add(e.Start), End: start.Add(e.End)},
		Packets: e.packets, Lost: e.lost, Peak: e.peak, Broke: append([]string{}, e.broke...), Culprits: e.culprits(names),
	}
	slices.Sort(f.Broke)
	for i, p := range e.places() {
		if label := p.Place().Label(names); i == 0 {
			f.At = label
		} else {
			f.AlsoAt = append(f.AlsoAt, label)
		}
	}
	var most float64
	if len(f.Culprits) > 0 {
		most = float64(f.Culprits[0].AddedBytes) / 2
	}
	for other, bytes := range e.brought {
		if bytes > most || bytes == most && other.cause < f.Follows {
			f.Follows, most = other.cause, bytes
		}
	}
	return f
}

func (e *effect) places() []*scenario.Port {
	switch e.cause {
	case model.Loop:
		return []*scenario.Port{e.port, e.port.Peer}
	case model.PathChange:
		return append(busiestFirst(e.left), busiestFirst(e.took)...)
	default:
		return []*scenario.Port{e.port}
	}
}

func busiestFirst(packets map[*scenario.Port]uint64) []*scenario.Port {
	return slices.SortedFunc(maps.Keys(packets), func(a, b *scenario.Port) int {
		return cmp.Or(cmp.Compare(packets[b], packets[a]), cmp.Compare(a.Index, b.Index))
	})
}

// culprits lists the flows that added at least a tenth as much as the worst.
func (e *effect) culprits(names model.Names) []TrueCulprit {
	flows := slices.SortedFunc(maps.Keys(e.added), func(a, b *flow) int {
		return cmp.Or(cmp.Compare(e.added[b], e.added[a]), cmp.Compare(a.index, b.index))
	})
	list := []TrueCulprit{}
	for _, f := range flows {
		if 10*e.added[f] >= e.added[flows[0]] {
			list = append(list, TrueCulprit{FlowLabel: f.label(names), AddedBytes: uint64(e.added[f]), Unmonitored: f.Unmonitored})
		}
	}
	return list
}
