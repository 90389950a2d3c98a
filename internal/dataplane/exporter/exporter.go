// Package exporter is the software half of a path-wise node. It has the timers,
// reads the registers that the per-packet half keeps, and decides what is worth
// a report. Its work in a tick follows the timers that are due, not the number
// of flows.
package exporter

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// beat is the time between heartbeats. Whatever is not urgent waits for
	// one, and shares its datagram.
	beat = int64(100 * time.Millisecond)
	// poll is how often a flow under an objective is looked at.
	poll = 2 * beat
	// fastSummary is for flows under an objective, slowSummary for the rest.
	fastSummary = 5 * beat
	slowSummary = 100 * beat
	// A flow is over after this much silence. Both exceed a wake period, so
	// the next packet is sure to wake the exporter.
	fastSilence = 15 * beat
	slowSilence = 50 * beat
	// copies is how often a last word is said, since nothing later makes up for it.
	copies = 4

	defaultFlows = 1 << 20
)

// Config describes an exporter.
type Config struct {
	// Settings are the same as the per-packet half's.
	Settings   register.Settings
	Objectives []model.Objective
	// Send takes a report's UDP payload, which is valid only during the call.
	// Only Tick and Stop call it.
	Send func(payload []byte)
	// MaxFlows bounds the flows followed as source, and as sink. It must not be
	// less than the registers hold. Zero means 2^20.
	MaxFlows int
}

// Exporter turns one node's registers into reports. It implements
// [register.Listener], and is for one goroutine. Times are nanoseconds on the
// node's own clock.
type Exporter struct {
	config Config
	// reloads tells a flow that its objectives may have changed.
	reloads  uint32
	out      *pathwise.Writer
	timers   timers
	nextBeat int64

	sources  map[pathwise.Flow]*sourceFlow
	sinks    map[pathwise.Key]*sinkFlow
	kins     map[hostPair]*kin
	steps    map[pathwise.Step]*announcement
	drops    map[dropKey]*dropCounter
	dropping map[dropKey]int // flows with a counter of their own, by port and reason
	lastDrop uint32

	ports, lastPorts []register.Port
	source           register.Source
	sink             register.Sink
	delivery         pathwise.Delivery
}

// New returns an exporter.
func New(c Config) *Exporter {
	c.MaxFlows = cmp.Or(c.MaxFlows, defaultFlows)
	return &Exporter{
		config: c, reloads: 1,
		sources: map[pathwise.Flow]*sourceFlow{}, sinks: map[pathwise.Key]*sinkFlow{},
		kins: map[hostPair]*kin{}, steps: map[pathwise.Step]*announcement{},
		drops: map[dropKey]*dropCounter{}, dropping: map[dropKey]int{},
	}
}

// Reconfigure replaces the settings and the objectives, and keeps every count.
// The node's id stays as it was. A flow that has come under an objective takes
// up the faster pace within about a second.
func (e *Exporter) Reconfigure(s register.Settings, objectives []model.Objective) {
	s.Node = e.config.Settings.Node
	e.config.Settings, e.config.Objectives = s, objectives
	e.reloads++
}

// Tick sends what is due. Call it about once an epoch; any period up to 100 ms works.
func (e *Exporter) Tick(now int64, r register.Reader) {
	e.begin(now)
	if now >= e.nextBeat {
		e.heartbeat(r)
		e.nextBeat = after(now, beat)
	}
	for t := e.timers.due(now); t != nil; t = e.timers.due(now) {
		t.task.fire(e, now, r)
	}
	e.out.Flush()
}

// Stop sends all that the exporter and the registers hold, several times over.
// It leaves the registers as they are.
func (e *Exporter) Stop(now int64, r register.Reader) {
	e.begin(now)
	e.heartbeat(r)
	pending := slices.Clone(e.timers)
	for range copies {
		for _, t := range pending {
			t.task.finish(e, now, r)
		}
		e.out.Status(new(statusOf(r, true)))
		e.out.Flush()
	}
}

func (e *Exporter) begin(now int64) {
	if e.out == nil {
		e.out = pathwise.NewWriter(e.config.Settings.Node, uint16(model.Mix(uint64(now), 0)), e.config.Send)
		e.nextBeat = now
	}
	e.out.SetClock(now)
}

func (e *Exporter) heartbeat(r register.Reader) {
	e.ports, e.lastPorts = r.ReadPorts(e.lastPorts[:0]), e.ports
	for i := range e.ports {
		p := &e.ports[i]
		record := pathwise.Port{
			ID: p.ID, Speed: p.Speed, Packets: uint32(p.Packets), Bytes: p.Bytes, Drops: uint32(p.Drops),
			Sent: p.Sent, Received: p.Received, Colour: p.Colour, BeforeQueue: p.BeforeQueue != 0,
			DelayMax: p.DelayMax, QueueMax: p.QueueMax,
		}
		if i < len(e.lastPorts) && e.lastPorts[i].ID == p.ID && p.Timed > e.lastPorts[i].Timed {
			last := &e.lastPorts[i]
			timed := p.Timed - last.Timed
			record.Timed, record.DelayMean = uint32(timed), uint32((p.DelaySum-last.DelaySum)/timed)
			record.Contended = p.Contended > last.Contended
		}
		e.out.Port(&record)
	}
	if status := statusOf(r, false); status != (pathwise.Status{}) || len(e.ports) == 0 {
		e.out.Status(&status)
	}
}

func statusOf(r register.Reader, stopping bool) pathwise.Status {
	source, refuses := r.(register.Refuser)
	return pathwise.Status{Uncounted: r.Uncounted(), Full: refuses && source.Unmeasured() > 0, Stopping: stopping}
}

// watch is what the objectives ask of one flow.
type watch struct {
	reloads   uint32
	objective bool
	// limits has a bit for each of Settings.Limits that applies.
	limits uint8
}

// refresh matches a flow against the objectives if they are new to it, and
// reports whether it has just come under one.
func (e *Exporter) refresh(w *watch, f *pathwise.Flow) bool {
	if w.reloads == e.reloads {
		return false
	}
	flow := model.Flow{
		Src: model.AddrOf(netip.AddrFrom16(f.Src)), Dst: model.AddrOf(netip.AddrFrom16(f.Dst)),
		SrcPort: f.SrcPort, DstPort: f.DstPort, Proto: f.Proto, Kind: model.ProtoFlow,
	}
	if f.HasPorts() {
		flow.Kind = model.PortFlow
	}
	was := w.objective
	*w = watch{reloads: e.reloads}
	for i := range e.config.Objectives {
		o := &e.config.Objectives[i]
		if !o.Match.Matches(&flow) {
			continue
		}
		w.objective = true
		for _, target := range o.Latency {
			if at := slices.Index(e.config.Settings.Limits[:], register.Nanoseconds(target.Limit)); at >= 0 {
				w.limits |= 1 << at
			}
		}
	}
	return w.objective && !was
}

func (w *watch) silence() int64 {
	if w.objective {
		return fastSilence
	}
	return slowSilence
}

// firstSummary spreads the summaries of flows that start together.
func firstSummary(now int64, f *pathwise.Flow) int64 {
	const earliest = 10
	flow := model.Flow{Src: model.Addr6(f.Src[:]), Dst: model.Addr6(f.Dst[:]), SrcPort: f.SrcPort, DstPort: f.DstPort}
	return after(now, (earliest+int64(flow.Hash(0)%uint64(slowSummary/beat-earliest)))*beat)
}
