package trace

import (
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// witnesses are the nodes that should have seen a packet and said nothing: the
// nearest ones, and the last.
type witnesses struct {
	nodes [maxDepth]*reporter
	count int
}

func (w *witnesses) add(r *reporter) {
	w.count = min(w.count+1, maxDepth)
	w.nodes[w.count-1] = r
}

func (w *witnesses) has(r *reporter) bool { return slices.Contains(w.nodes[:w.count], r) }

// heardSince reports whether any of them has spoken since a time.
func (w *witnesses) heardSince(t model.Time) bool {
	return slices.ContainsFunc(w.nodes[:w.count], func(r *reporter) bool { return r != nil && r.heard >= t })
}

// hushedTogether reports whether several nodes fell silent at one moment, as
// when all their traffic is cut off. One node's telemetry can die by itself.
func (w *witnesses) hushedTogether(bin int64, lull time.Duration) bool {
	if w.count < 2 || w.nodes[0] == nil {
		return false
	}
	since := w.nodes[0].silentSince(bin)
	for _, r := range w.nodes[:w.count] {
		if binOf(r.heard) > bin && r.sequenced() {
			return false // it speaks again, so its sequence numbers will tell
		}
		own := r.silentSince(bin)
		if own == 0 || binOf(own) >= bin || own.Sub(since).Abs() > lull+binWidth/2 {
			return false
		}
	}
	return true
}

// streak is a run of one flow's packets that all stopped short: a black hole,
// if it lasts. Each bin counts once, so that a burst of lost records is one event.
type streak struct {
	// arrivals has a bit for each bin up to arrivalBin in which a packet got through.
	arrivals   uint64
	arrivalBin int64

	at          *site // the farthest that its packets get
	first, last int64
	scored      int64 // the last bin that gave evidence
	nats        float64
	bins        int
	// nearer counts packets in a row that did not get as far.
	nearer int

	// The last black hole that was proven.
	hole             *site
	holeFrom, holeTo int64
}

func (s *streak) arrive(bin int64) {
	if bin > s.arrivalBin {
		s.arrivals, s.arrivalBin = s.arrivals<<uint64(bin-s.arrivalBin), bin
	}
	s.arrivals |= 1 << uint64(s.arrivalBin-bin)
}

// arrivedIn reports whether a packet got through in the bins from first to last.
func (s *streak) arrivedIn(first, last int64) bool {
	if s.arrivals == 0 || s.arrivalBin < first {
		return false
	}
	last = min(last, s.arrivalBin)
	return s.arrivals>>uint64(s.arrivalBin-last)&(1<<uint64(last-first+1)-1) != 0
}

// extend adds the short journey in hand to its flow's streak.
func (j *Joiner) extend(p *packet, silent *witnesses) {
	s, bin := &p.state.streak, binOf(p.first)
	switch {
	case s.at == nil || s.arrivedIn(min(s.last, bin), max(s.last, bin)):
		s.at, s.first, s.last, s.scored, s.nats, s.bins, s.nearer = p.site, bin, bin, bin-1, 0, 0, 0
	case s.at == p.site:
		s.nearer = 0
	case firstOf(j.visits, s.at.node) != nil || s.nearer >= 8:
		s.at, s.nats, s.nearer = p.site, 0, 0
	default:
		s.nearer++
	}
	s.last = max(s.last, bin)
	if bin > s.scored && s.at == p.site {
		if nats := j.weigh(silent, s.scored+1, bin); nats > 0 {
			s.nats, s.scored = s.nats+nats, bin
			s.bins++
		}
	}
	if s.bins >= 3 {
		s.at.streaking = max(s.at.streaking, bin)
	}
	if s.nats >= proof {
		s.convict()
	}
}

func (s *streak) convict() {
	if s.hole != s.at || s.first-1 > s.holeTo {
		s.holeFrom = s.first - 1
	}
	s.hole, s.holeTo, s.nats = s.at, s.last+1, max(s.nats, proof)
}

// weigh returns the evidence in one packet's silence, at nodes that were heard from in these bins.
func (j *Joiner) weigh(silent *witnesses, first, last int64) float64 {
	if silent.hushedTogether(last, j.lull) {
		return -math.Log(unmeasuredLoss)
	}
	// The floors allow for loss that has risen since it was measured.
	const eachFloor, allFloor = 0.05, 0.02
	p := 1.0
	for _, r := range silent.nodes[:silent.count] {
		if r != nil && r.over(first, last).heard > 0 {
			c, _ := j.net.loss(r, last-nearby, last+nearby)
			p *= max(c.high, eachFloor)
		}
	}
	return -math.Log(max(p, allFloor, j.net.runLoss(silent.count, last-nearby, last).mean))
}

// swallowed reports whether a bin lies in the flow's proven black hole.
func (s *streak) swallowed(bin int64) bool {
	return s.hole != nil && s.holeFrom <= bin && bin <= s.holeTo
}
