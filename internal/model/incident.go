package model

import "slices"

// Cause is the kind of fault behind an incident.
type Cause string

// The causes.
const (
	// Contention is a queue with load behind it.
	Contention Cause = "contention"
	// SlowHop is delay with no queue or load behind it.
	SlowHop Cause = "slow-hop"
	// ReportedDrop is loss that a node owned up to.
	ReportedDrop Cause = "drop"
	// Blackhole is all of some flows' packets vanishing.
	Blackhole Cause = "blackhole"
	// LossyLink is a share of the packets vanishing, whatever their flow.
	LossyLink    Cause = "lossy-link"
	Loop         Cause = "loop"
	PathChange   Cause = "path-change"
	UnknownCause Cause = "unknown"
)

// Confidence is how far an operator can lean on a diagnosis.
type Confidence string

// The levels of confidence.
const (
	High   Confidence = "high"
	Medium Confidence = "medium"
	Low    Confidence = "low"
)

// Incident is one cause, with every objective that it broke.
type Incident struct {
	ID string `json:"id"`
	Span
	// Open says that the incident may still grow.
	Open bool `json:"open"`
	// Verdict is the whole diagnosis in one sentence.
	Verdict    string     `json:"verdict"`
	Breaches   []Breach   `json:"breaches"`
	Cause      Cause      `json:"cause"`
	At         Location   `json:"at"`
	Confidence Confidence `json:"confidence"`
	// Path is the way of the worst affected flow, or the nodes of a loop.
	Path       []PathHop   `json:"path"`
	Affected   []Affected  `json:"affected"`
	Culprits   []Culprit   `json:"culprits"`
	Bystanders []FlowLabel `json:"bystanders"`
	// Largest lists a full port's biggest users when none of them changed.
	// They are not culprits.
	Largest []Culprit `json:"largest,omitempty"`
	// Unlisted counts the flows that the lists above leave out.
	Unlisted Unlisted `json:"unlisted,omitzero"`
	Evidence []string `json:"evidence"`
}

// Objectives returns the names of the objectives that it broke, in order.
func (in *Incident) Objectives() []string {
	var names []string
	for i := range in.Breaches {
		names = append(names, in.Breaches[i].SLO)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Breach is one target that an incident broke.
type Breach struct {
	SLO    string     `json:"slo"`
	Kind   TargetKind `json:"kind"`
	Target string     `json:"target"`
	Worst  string     `json:"worst"`
	// Windows is how many windows broke.
	Windows int `json:"windows"`
}

// Location is an incident's place.
type Location struct {
	PlaceLabel
	// Candidates lists the places that tie. The location itself is then the
	// likeliest of them, or empty if none is.
	Candidates []PlaceLabel `json:"candidates,omitempty"`
}

// PathHop is one step of an incident's path.
type PathHop struct {
	PlaceLabel
	Bad bool `json:"bad,omitempty"`
}

// Affected is a flow that suffered. Its counts cover the broken windows, or
// the incident if it broke no objective.
type Affected struct {
	FlowLabel
	Packets uint64 `json:"packets"`
	Late    uint64 `json:"late"`
	Lost    uint64 `json:"lost"`
}

// Culprit is a flow, or a client's connections to one service, that added load.
type Culprit struct {
	FlowLabel
	Bps      float64 `json:"bps"`
	UsualBps float64 `json:"usual_bps"`
	// AddedBytes is what it sent above its usual rate, and Share is its part
	// of all that was added.
	AddedBytes  uint64  `json:"added_bytes"`
	Share       float64 `json:"share"`
	Connections int     `json:"connections"`
}

// Unlisted counts flows past the limit on an incident's lists.
type Unlisted struct {
	Affected   int `json:"affected,omitempty"`
	Culprits   int `json:"culprits,omitempty"`
	Bystanders int `json:"bystanders,omitempty"`
}
