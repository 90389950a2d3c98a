package model

import (
	"net/netip"
	"strconv"
	"time"
)

// Objective is a service-level objective. The flows that match are pooled,
// and judged once in each window.
type Objective struct {
	Name    string
	Match   Match
	Window  time.Duration
	Latency []LatencyTarget
	Loss    *LossTarget
	// Bandwidth is in bit/s, or 0. It breaks only while that much is offered.
	Bandwidth float64
}

// LatencyTarget bounds one percentile of delay.
type LatencyTarget struct {
	Quantile float64 // 0.95 for p95, 1 for the maximum
	Limit    time.Duration
	// Spare is how many late packets a window may have on top of its share.
	Spare uint64
}

// Statistic returns "p95" or "max".
func (t LatencyTarget) Statistic() string {
	if t.Quantile >= 1 {
		return "max"
	}
	return "p" + strconv.FormatFloat(t.Quantile*100, 'g', 10, 64)
}

// LossTarget bounds the share of packets lost.
type LossTarget struct {
	Share float64 // 0.01 for 1%
	// Spare is how many lost packets a window may have on top of its share.
	Spare uint64
}

// PortRange is a range of ports, with both ends in it.
type PortRange struct{ Low, High uint16 }

// Match selects flows. A field that is not set matches all.
type Match struct {
	Src, Dst         netip.Prefix
	Proto            *uint8
	SrcPort, DstPort *PortRange
}

// Matches reports whether f is known to be among the selected flows.
func (m *Match) Matches(f *Flow) bool {
	return matchPort(m.DstPort, f, f.DstPort) && matchPort(m.SrcPort, f, f.SrcPort) &&
		(m.Proto == nil || f.Kind >= ProtoFlow && f.Proto == *m.Proto) &&
		matchNet(m.Src, f, f.Src) && matchNet(m.Dst, f, f.Dst)
}

func matchPort(r *PortRange, f *Flow, port uint16) bool {
	return r == nil || f.Kind == PortFlow && r.Low <= port && port <= r.High
}

func matchNet(p netip.Prefix, f *Flow, a Addr) bool {
	return !p.IsValid() || f.Kind >= HostFlow && p.Contains(a.IP())
}

// State is the verdict on an objective.
type State string

// The three states. Silence is Unknown, never Met.
const (
	Met     State = "met"
	Broken  State = "broken"
	Unknown State = "unknown"
)

// TargetKind says what a target bounds.
type TargetKind string

// The kinds of target.
const (
	LatencyKind   TargetKind = "latency"
	LossKind      TargetKind = "loss"
	BandwidthKind TargetKind = "bandwidth"
)

// Window is the verdict on one objective over one window. Late data can
// change it: a later Window with the same name and start replaces this one.
type Window struct {
	SLO string `json:"slo"`
	Span
	State   State         `json:"state"`
	Packets uint64        `json:"packets"`
	Late    uint64        `json:"late"`
	Lost    uint64        `json:"lost"`
	Bps     float64       `json:"bps"`
	P50     time.Duration `json:"p50_ns"`
	P95     time.Duration `json:"p95_ns"`
	P99     time.Duration `json:"p99_ns"`
	Max     time.Duration `json:"max_ns"`
}

// HasRate reports whether Bps was measured. Zero is a rate only if all that was sent was lost.
func (w *Window) HasRate() bool { return w.Bps > 0 || w.Lost > 0 && w.Lost >= w.Packets }

// Standing is the verdict on one objective over a whole input, or at present.
type Standing struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Reason says why the state is unknown, or what a met state leaves out.
	Reason  string           `json:"reason,omitempty"`
	Targets []TargetStanding `json:"targets,omitempty"`
	// Measured says which delay, and how it was sampled.
	Measured      string `json:"measured,omitempty"`
	Packets       uint64 `json:"packets"`
	Windows       uint64 `json:"windows"`
	BrokenWindows uint64 `json:"broken_windows"`
	LastSeen      Time   `json:"last_seen,omitzero"`
}

// TargetStanding is the verdict on one target of an objective.
type TargetStanding struct {
	Kind   TargetKind `json:"kind"`
	Target string     `json:"target"`
	State  State      `json:"state"`
	// Worst is the worst window's value, and Overall the value over all of them.
	Worst   string `json:"worst,omitempty"`
	Overall string `json:"overall,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Budget is for metrics.
	Budget Budget `json:"-"`
}

// Budget counts the packets that missed a target, against the share that may.
type Budget struct {
	// Judged is zero if the telemetry cannot tell.
	Bad, Judged uint64
	Share       float64
}
