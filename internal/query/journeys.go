package query

import (
	"cmp"
	"encoding/hex"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/signal"
)

// Journeys is single packets. Only dropped, looped, late, marked and protocol ones, and a few examples of each flow, are kept.
type Journeys struct {
	Journeys []Journey `json:"journeys"`
	Page     Page      `json:"page"`
	Scope
}

// Journey is one packet's way through the network.
type Journey struct {
	Time model.Time `json:"time"`
	Flow FlowRef    `json:"flow"`
	// One of delivered, dropped, looped and unknown.
	Verdict string `json:"verdict"`
	// Why it was kept: example, abnormal, marked or protocol.
	Kept string       `json:"kept"`
	Hops []JourneyHop `json:"hops"`
	// True if hops are missing.
	Partial bool `json:"partial"`
	// The IP length, if known.
	Length uint32 `json:"length,omitempty"`
	// The whole delay, of the kind that measured names. Absent if there is none.
	Delay    *time.Duration `json:"delay_ns,omitempty"`
	Measured string         `json:"measured"`
	// Set on a dropped or looped packet.
	Drop *Fate `json:"drop,omitempty"`
	// What a protocol packet says, such as "BGP NOTIFICATION".
	Says string `json:"says,omitempty"`
	// A mirrored packet's Ethernet frame in hexadecimal, up to the end of its innermost headers. It has no payload.
	Header string `json:"header,omitempty"`
}

// JourneyHop is what one node said of a packet. What it did not measure is absent.
type JourneyHop struct {
	model.PlaceLabel
	// The ingress port.
	In string `json:"in,omitempty"`
	// The time inside the node.
	Delay *time.Duration `json:"delay_ns,omitempty"`
	// In the node's own unit.
	Queue   *uint32 `json:"queue,omitempty"`
	QueueID *uint8  `json:"queue_id,omitempty"`
	// True if this hop's report was lost, and the hop is taken from the flow's known path.
	Filled bool `json:"filled,omitempty"`
}

// Fate says where and why a packet was lost.
type Fate struct {
	At     model.PlaceLabel `json:"at"`
	How    How              `json:"how"`
	Reason string           `json:"reason"`
}

func (a *asking) journeys() *Journeys {
	newest := firsts[model.Journey]{n: a.offset + a.limit, compare: func(j, k *model.Journey) int {
		return cmp.Or(cmp.Compare(k.Time, j.Time), j.Flow.Compare(k.Flow), cmp.Compare(j.Verdict, k.Verdict), cmp.Compare(j.Length, k.Length))
	}}
	scan(a, a.store.Journeys, a.selection(), func(j *model.Journey) {
		if a.admits("verdict", j.Verdict.String()) && a.admits("kept", j.Interest.String()) {
			newest.offer(j, (*model.Journey).Clone)
		}
	})
	found, page := paged(a, newest.sorted(), newest.total)
	out := &Journeys{Page: page}
	for _, j := range found {
		out.Journeys = append(out.Journeys, a.journey(j))
	}
	return out
}

func (a *asking) journey(j *model.Journey) Journey {
	out := Journey{Time: j.Time, Flow: a.ref(j.Flow), Verdict: j.Verdict.String(), Kept: j.Interest.String(), Partial: j.Partial, Length: j.Length}
	if len(j.Header) > 0 {
		var p packet.Packet
		signal.Innermost(&p, j.Header)
		out.Says, out.Header = signal.Of(&p).String(), hex.EncodeToString(j.Header)
	}
	var sum time.Duration
	timed := 0
	for i, h := range j.Hops {
		place := model.Place{Node: h.Node, Port: h.Out}
		if i+1 < len(j.Hops) {
			place.Next = j.Hops[i+1].Node
		}
		hop := JourneyHop{PlaceLabel: place.Label(a.names), In: a.inPort(h.Step), Filled: h.Has&model.Filled != 0}
		if h.Has&model.HasDelay != 0 {
			hop.Delay, sum, timed = &h.Delay, sum+h.Delay, timed+1
		}
		if h.Has&model.HasQueue != 0 {
			hop.Queue, hop.QueueID = &h.Queue, &h.QueueID
		}
		out.Hops = append(out.Hops, hop)
	}
	kind := j.DelayKind
	switch {
	case kind != model.NoDelay:
		out.Delay = &j.Delay
	case timed > 0 && timed == len(j.Hops) && !j.Partial:
		out.Delay, kind = &sum, model.InNodes
	case timed > 0:
		out.Delay, kind = &sum, model.InSomeNodes
	}
	out.Measured = kind.String()
	if j.Verdict == model.Dropped || j.Verdict == model.Looped {
		out.Drop = &Fate{At: j.Drop.At.Label(a.names), How: howOf(j.Drop), Reason: reasonOf(j.Drop)}
	}
	return out
}
