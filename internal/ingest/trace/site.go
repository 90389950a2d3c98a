package trace

import (
	"math"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
)

const (
	// maxDepth is how many silent nodes are weighed.
	maxDepth = 3
	// proof is the evidence needed, in nats: chance gives it less than once in 10^9 tries.
	proof = 21
	// hint is the evidence needed to take part in a loss that is already proven.
	hint = 1.5
	// nearby is how many bins on each side of a packet are its neighbourhood.
	nearby = 5
)

// siteKey is a link, for the traffic that has so many nodes still to pass. The
// more there are, the less likely it is that all their records were lost.
type siteKey struct {
	node, next *reporter // next is nil if not known, and node itself for the way out of a last node
	port       uint32
	depth      int
}

// site counts the packets that crossed a link, and those that stopped short at it.
type site struct {
	siteKey
	bins ring[tally]
	// mixed counts the short journeys of flows that also got through in that bin.
	mixed ring[uint32]
	// beyond is the last node that a short journey should have reached.
	beyond          *reporter
	seen, lastShort model.Time
	ends            pairedEnds
	// streaking is the last bin in which one flow was losing every packet here.
	streaking int64

	// The last test, and the bins that have been found to hold real loss.
	tested      model.Time
	from, until int64
	// share is what part of one bin's short journeys were drops; owed spreads it over them.
	share, owed float64
	shareBin    int64
	shareAt     model.Time
	// excess is the same for loss that is only suspected.
	excess, excessOwed float64
	excessBin          int64
	excessAt           model.Time
	// choosy says that the loss around that bin takes whole flows, and leaves the others alone.
	choosy bool
	// blind says that its short journeys cannot be told from lost records.
	blind   bool
	blindAt int64
}

// site returns nil if there is no room for another.
func (n *network) site(node *reporter, port uint32, next *reporter, depth int, now model.Time) *site {
	key := siteKey{node, next, port, min(depth, maxDepth)}
	s := n.sites[key]
	if s == nil {
		if room.Full(len(n.sites), maxSites) {
			n.unlearned++
			return nil
		}
		s = &site{siteKey: key, until: math.MinInt64}
		n.sites[key] = s
	}
	s.seen = max(s.seen, now)
	return s
}

func (s *site) place() model.Place {
	place := model.Place{Node: s.node.id, Port: s.port}
	if s.next != nil && s.next != s.node {
		place.Next = s.next.id
	}
	return place
}

// count puts a short journey into the site's counts.
func (p *packet) count() {
	bin, s := binOf(p.first), p.site
	s.bins.at(bin).count(true)
	if p.state.arrivedIn(bin, bin) {
		*s.mixed.at(bin)++
	}
	s.node.bins.at(bin).ended++
	if s.next != nil {
		s.next.bins.at(bin).awaited++
	}
	s.lastShort, p.counted = max(s.lastShort, p.first), true
}

// uncount takes it out again, once it is explained.
func (p *packet) uncount() {
	if !p.counted {
		return
	}
	p.counted = false
	bin, s := binOf(p.first), p.site
	if cell := s.bins.at(bin); cell.missed > 0 {
		cell.missed--
		cell.due--
	}
	// The node's ended stays: it only excuses the link before.
	if s.next != nil {
		cell := s.next.bins.at(bin)
		cell.awaited -= min(cell.awaited, 1)
	}
}

// over sums some bins, and also sums them without the two worst, which one burst could fill.
func (s *site) over(first, last int64) (all, trimmed tally, troubled int) {
	var worst, second tally
	for b := first; b <= last; b++ {
		cell := s.bins.get(b)
		if s.next == nil {
			cell.due = max(cell.due, s.node.bins.get(b).heard)
		}
		all.add(cell)
		if cell.missed > 0 {
			troubled++
		}
		if cell.missed > worst.missed {
			worst, second = cell, worst
		} else if cell.missed > second.missed {
			second = cell
		}
	}
	return all, tally{all.missed - worst.missed - second.missed, all.due - worst.due - second.due}, troubled
}

// surprise returns minus the log of Chernoff's bound on so many misses at a rate p.
func surprise(t tally, p float64) float64 {
	k, n := float64(t.missed), float64(t.due)
	p = max(p, 1e-6)
	if k <= p*n {
		return 0
	}
	nats := k * math.Log(k/(n*p))
	if k < n {
		nats += (n - k) * math.Log((n-k)/(n*(1-p)))
	}
	return nats
}

// nextLoss estimates how likely the record that follows a site was to be lost.
func (n *network) nextLoss(s *site, first, last int64) chance {
	next, _ := n.loss(s.next, first, last)
	if s.next == s.node && !s.node.sequenced() {
		// A hole takes the loss of both a node's copies, and this takes only one.
		return chance{math.Sqrt(next.mean), max(math.Sqrt(next.high), unmeasuredLoss)}
	}
	return next
}

// innocent estimates the share of a site's packets that would seem to stop there with no fault of its own.
func (n *network) innocent(s *site, all tally, first, last int64) chance {
	c := n.nextLoss(s, first, last)
	if s.depth > 1 {
		beyond, _ := n.loss(s.beyond, first, last)
		c = c.times(beyond)
		if s.depth > 2 {
			c = c.times(n.runLoss(1, first, last))
		}
		c = c.atLeast(n.runLoss(s.depth, first, last))
	}
	beyond := n.lostBeyond(s, all, first, last)
	return chance{min(c.mean+beyond.mean, 1), min(c.high+beyond.high, 1)}
}

// lostBeyond estimates the share of a site's packets that were lost elsewhere,
// and seem lost here because the record that would show it is lost too.
func (n *network) lostBeyond(s *site, all tally, first, last int64) (c chance) {
	next := n.nextLoss(s, first, last)
	var further uint32
	if s.next != nil && s.next != s.node {
		there := s.next.over(first, last)
		further = there.ended + there.dropped
	} else if s.next == nil {
		for b := first; b <= last; b++ {
			further += n.shorts.get(b)
		}
		further -= min(further, all.missed)
	}
	here, _ := n.loss(s.node, first, last)
	dropped, due := float64(s.node.over(first, last).dropped), float64(max(all.due, 1))
	odds := func(p float64) float64 { return p / max(1-p, 0.01) }
	c.mean += (float64(further)*odds(next.mean) + dropped*odds(here.mean)) / due
	c.high += 1.5 * (float64(further)*odds(next.high) + dropped*odds(here.high)) / due
	return c
}

// ripe returns the last bin about which all the evidence is in.
func (j *Joiner) ripe(s *site) int64 {
	bin := binOf(j.now.Add(-j.timeout())) - 1
	if j.flushing {
		bin = binOf(j.now)
	}
	if s.next != nil && s.next.sequenced() {
		bin = min(bin, s.next.accounted()-binOf(model.Time(j.lull)))
	}
	return bin
}

// test looks for real loss at the site, over windows of several lengths.
func (j *Joiner) test(s *site) {
	if s.tested == j.now {
		return
	}
	s.tested = j.now
	last := j.ripe(s)
	for _, bins := range [...]int64{binsPerSecond, 2 * binsPerSecond, 4 * binsPerSecond, longWindow} {
		if first := last - bins + 1; j.net.standsOut(s, first, last) || j.lacksPairs(s, first, last) {
			// The loss may have begun before the window that proves it.
			if first -= binsPerSecond; first > s.until {
				s.from = first
			}
			s.from, s.until = min(s.from, first), last
			return
		}
	}
}

func (n *network) standsOut(s *site, first, last int64) bool {
	all, trimmed, troubled := s.over(first, last)
	if all.missed < 3 {
		return false
	}
	c := n.innocent(s, all, first, last)
	if s.next != nil && s.next.sequenced() {
		if n.unaccounted(s, first, last) && surprise(all, c.mean) >= proof/3 {
			return true
		}
		if s.depth == 1 {
			return false // the sequence numbers have the last word
		}
	}
	return troubled >= 5 && surprise(trimmed, c.high)/n.burstiness >= proof && s.witnessed(first, last)
}

// unaccounted reports whether more of the next node's records are missing than
// its sequence numbers say were lost. No burst of lost reports can bring that about.
func (n *network) unaccounted(s *site, first, last int64) bool {
	// A span's losses may all lie at one end of it, so only whole spans will do.
	for s.next.bins.get(first).inSpan {
		first--
	}
	missing := s.next.over(first, last)
	lost := float64(s.next.over(first, s.next.bins.head).lost)
	holes := float64(missing.holes.missed)
	slack := 4 + 2*math.Sqrt(lost*n.burstiness)
	if holes > 1.25*lost+slack {
		return false // it leaves out records that it never numbered
	}
	if s.node.over(first, last).dropped > 0 {
		lost += float64(s.node.over(first-binsPerSecond, s.node.bins.head).lost)
	}
	if lost > 0 {
		// Where datagrams are numbered, the records in the lost ones are only an estimate.
		all, trimmed, _ := s.over(first, last)
		slack += float64(all.missed - trimmed.missed)
	}
	return float64(missing.awaited)+min(holes, lost) >= lost+slack
}

// witnessed reports whether a silent node was heard from through most of the trouble.
func (s *site) witnessed(first, last int64) bool {
	var heard, all uint32
	for b := first; b <= last; b++ {
		missed := s.bins.get(b).missed
		all += missed
		if s.next != nil && s.next.bins.get(b).heard > 0 || s.beyond != nil && s.beyond.bins.get(b).heard > 0 {
			heard += missed
		}
	}
	return heard >= all-all/4
}

// guilty reports whether the link was found to lose packets in a bin, by any of its traffic.
func (j *Joiner) guilty(s *site, bin int64) bool {
	for key := (siteKey{s.node, s.next, s.port, 1}); key.depth <= maxDepth; key.depth++ {
		if other := j.net.sites[key]; other != nil {
			j.test(other)
			if other.from <= bin && bin <= other.until {
				return true
			}
		}
	}
	return false
}

// blames reports whether one short journey at a guilty site counts as a drop.
// No one can tell which of them were lost records, so it takes the right share.
func (j *Joiner) blames(s *site, bin int64, mixed bool) bool {
	if s.shareBin != bin || s.shareAt != j.now {
		s.shareBin, s.shareAt, s.share = bin, j.now, 0
		first, last := bin-nearby, bin+nearby
		all, _, _ := s.over(first, last)
		mean := j.net.innocent(s, all, first, last).mean
		if s.next != nil && s.next.sequenced() && s.next.accounted() > bin && j.net.unaccounted(s, first, last) {
			// The next node may have been silent only because nothing reached it.
			wide := s.next.over(first-binsPerSecond, s.next.bins.head)
			mean = min(mean, float64(wide.lost/max(wide.numbered, 1)))
		}
		if _, share, ok := j.net.pairsLost(s, first, min(last, j.ripe(s))); ok {
			mean = min(mean, share+j.net.lostBeyond(s, all, first, last).mean)
		}
		need := hint
		if s.streaking >= first-nearby {
			need = proof / 3 // the proof may have come from flows that are now counted apart
		}
		s.choosy = s.sparesSome(all, mean, first, last)
		if surprise(all, mean) >= need && !calm(s.bins.get(bin), all, mean) {
			s.share = 1 - mean*float64(all.due)/float64(all.missed)
		}
	}
	if mixed && s.choosy {
		return false
	}
	if s.owed += s.share; s.share > 0 && s.owed >= 0.5 {
		s.owed--
		return true
	}
	return false
}

// calm reports whether a bin looks far more like lost records at a rate than
// like the loss around it, as it does just before and after a black hole.
func calm(bin, around tally, rate float64) bool {
	k, n := float64(bin.missed), float64(bin.due)
	rate, loss := min(max(rate, 1e-4), 0.99), min(float64(around.missed)/float64(around.due), 0.99)
	return k*math.Log(loss/rate)+(n-k)*math.Log((1-loss)/(1-rate)) < -hint
}

// sparesSome reports whether the flows that get through lose no more than lost
// records explain, while most of the short journeys are of other flows.
func (s *site) sparesSome(all tally, rate float64, first, last int64) bool {
	var mixed uint32
	for b := first; b <= last; b++ {
		mixed += s.mixed.get(b)
	}
	return 2*mixed < all.missed && surprise(tally{mixed, all.due - all.missed + mixed}, rate) < proof/3
}

// hides reports whether loss at a path's last link could be passing for lost records.
func (n *network) hides(s *site, at model.Time) bool {
	bin := binOf(at)
	if s.lastShort == 0 || bin-binOf(s.lastShort) > 2*binsPerSecond {
		return false
	}
	if s.blindAt != bin {
		_, measured := n.loss(s.next, bin-binsPerSecond, bin+binsPerSecond)
		s.blindAt, s.blind = bin, !measured
	}
	return s.blind
}
