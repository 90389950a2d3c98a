package trace

import "math"

// suspicion is the evidence, in nats, that keeps a loss objective from being
// called met. It is far short of proof, since it blames nobody.
const suspicion = 6

// suspects reports whether a short journey that could not be proved lost may
// well have been. As in blames, it takes the share that lost records leave over.
func (j *Joiner) suspects(s *site, bin int64) bool {
	if s.excessBin != bin || s.excessAt != j.now {
		s.excessBin, s.excessAt, s.excess = bin, j.now, 0
		for _, reach := range [...]int64{1, nearby, 2 * nearby} {
			if last := min(bin+reach, j.ripe(s)); last >= bin {
				s.excess = max(s.excess, j.net.excess(s, bin-reach, last))
			}
		}
	}
	if s.excessOwed += s.excess; s.excess > 0 && s.excessOwed >= 0.5 {
		s.excessOwed--
		return true
	}
	return false
}

// excess returns the share of a site's short journeys that lost records do not
// explain, or 0 if chance would.
func (n *network) excess(s *site, first, last int64) float64 {
	all, _, _ := s.over(first, last)
	if all.missed == 0 || s.next == nil {
		return 0
	}
	c := n.innocent(s, all, first, last)
	rate := c.high
	if s.next.sequenced() {
		missing, lost := n.againstNumbers(s, first, last)
		if float64(missing.awaited+missing.holes.missed) <= lost+math.Sqrt(lost*n.burstiness) {
			return 0
		}
		rate = c.mean
	}
	if surprise(all, rate)/n.burstiness < suspicion {
		return 0
	}
	return 1 - c.mean*float64(all.due)/float64(all.missed)
}

// againstNumbers returns the next node's records that are missing over some
// bins, and how many its sequence numbers say were lost then.
func (n *network) againstNumbers(s *site, first, last int64) (missing activity, lost float64) {
	// A span's losses may all lie at one end of it, so only whole spans will do.
	for s.next.bins.get(first).inSpan {
		first--
	}
	for last < s.next.bins.head && s.next.bins.get(last+1).inSpan {
		last++
	}
	missing = s.next.over(first, last)
	return missing, float64(missing.lost)
}
