package query

import (
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
)

// State is what the collector knows that is not in the store.
type State struct {
	// Live is false once a capture has been read: "now" is then its end.
	Live         bool
	Now, Started model.Time
	// First is when a capture's first record begins, or zero. Senders' counts,
	// kept by whole seconds, begin earlier, which would thin out every rate.
	First  model.Time
	Config *config.Config
	// SLOs are the standings at present or, for a capture, over all of it.
	SLOs []model.Standing
	// Input is set for a capture, and Intake and Totals for a live collector.
	Input  *model.Input
	Intake *Intake
	Totals decode.Totals
	// Senders may list a sender once for each decoder that has heard it.
	Senders []decode.SenderInfo
	Limits  []Limit
	// Findings are the collector's own troubles.
	Findings []Finding
	// Gaps are the times that were judged without some collector, and Doubt says
	// why the present is one, or is empty.
	Gaps  []Gap
	Doubt string
	// Forwarding says that telemetry has come, and was passed on to other collectors.
	Forwarding bool
	// NotReady says why the collector cannot take reports yet, or is empty.
	NotReady string
}

// Gap is a time with part of the telemetry missing. Text is a sentence on it.
type Gap struct {
	model.Span
	Text string
}

// NotAllowed is the reason for rejecting a datagram from outside the allowed networks.
const NotAllowed = "sender not allowed"

// Intake accounts for every datagram since the collector started: received = used + rejected + shed.
type Intake struct {
	Listening []string `json:"listening"`
	Received  uint64   `json:"received"`
	Used      uint64   `json:"used"`
	// By reason.
	Rejected map[string]uint64 `json:"rejected,omitempty"`
	// By reason.
	Shed map[string]uint64 `json:"shed,omitempty"`
	// Datagrams that the kernel dropped before they were received.
	KernelDrops uint64 `json:"kernel_drops"`
}

// Limit is a bound on one of the collector's tables.
type Limit struct {
	Name string `json:"name"`
	Used uint64 `json:"used"`
	Max  uint64 `json:"max"`
	// How many times it was met.
	Hits uint64 `json:"hits"`
	// What happens past it.
	Effect string `json:"effect"`
	Remedy string `json:"remedy,omitempty"`
}

// Finding is something wrong, and what to do about it.
type Finding struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// True if it changes no verdict.
	Harmless bool `json:"harmless,omitempty"`
}

// Decoded returns what was decoded, from a capture or live.
func (s *State) Decoded() model.Input {
	if s.Input != nil {
		return *s.Input
	}
	t := s.Totals
	return model.Input{Packets: t.Packets, Records: t.Records, Rejected: t.Rejected, RecordsLost: t.RecordsLost,
		Formats: t.Formats, Reasons: t.Reasons, Other: t.Other}
}
