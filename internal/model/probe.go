package model

import "time"

// ProbeCopy is one node's copy of a probe.
type ProbeCopy struct {
	// When the copy reached the collector.
	Time Time `json:"time"`
	// The address that sent it.
	From string `json:"from"`
	// The probe's number in its run.
	Index uint16 `json:"index"`
	// How many nodes had yet to unwrap the probe.
	Wraps uint8 `json:"wraps"`
	// That of the outermost header.
	TTL uint8 `json:"ttl"`
	// True if it was copied as it left the node.
	Egress bool `json:"egress"`
	// The node's own clock, in ticks, which wraps at 32 bits.
	Clock uint32 `json:"clock"`
	// One tick of clock, or 0 if the copy had no clock that can be read.
	Tick time.Duration `json:"tick_ns"`
	// All the copies received from this node's mirror session so far.
	Received uint64 `json:"received"`
	// All those that its sequence numbers show to be lost.
	Lost uint64 `json:"lost"`
	// False if the session has no sequence numbers, so that lost says nothing.
	Numbered bool `json:"numbered"`
}

// ProbeResult is what a run of probes showed.
type ProbeResult struct {
	// The id of the incident whose evidence it joins, if any.
	Incident string `json:"incident,omitempty"`
	// The result in a sentence or two.
	Verdict string `json:"verdict"`
	// Where the fault is, or else where the probes began.
	At PlaceLabel `json:"at"`
	// The flow that the probes imitated.
	Flow FlowLabel `json:"flow"`
	// How many probes the verdict rests on.
	Probes uint32 `json:"probes"`
	// How many of them were lost, looped or slow.
	Failed uint32 `json:"failed"`
}
