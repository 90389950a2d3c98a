// Package trace joins what several nodes said about one packet into its
// journey, and decides how the journey ended. It never takes lost telemetry
// for lost traffic: docs/journeys.md gives the rules and their limits.
package trace

import (
	"math/rand/v2"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Output takes finished journeys, which are valid only during the call.
type Output interface{ Journey(*model.Journey) }

// Stats counts what the joiner has done since it was made.
type Stats struct {
	Sightings uint64 `json:"sightings"`
	// Journeys by verdict. Inferred is the part of Dropped that no node reported.
	Delivered  uint64 `json:"delivered"`
	Dropped    uint64 `json:"dropped"`
	Inferred   uint64 `json:"inferred"`
	Looped     uint64 `json:"looped"`
	Unfinished uint64 `json:"unfinished"`
	// Filled counts hops whose report was lost, and was made up for from a known path.
	Filled uint64 `json:"filled"`
	// Duplicates counts records of a packet that was already counted.
	Duplicates uint64 `json:"duplicates"`
	// Shed counts packets given up on, as unfinished, because a table was full.
	Shed uint64 `json:"shed"`
	// Unlearned counts the times that a flow or a link found no room to be remembered.
	Unlearned uint64 `json:"unlearned"`
	// Held is how many packets are in memory now.
	Held int `json:"held"`
	// Timeout is how long a packet's next record is waited for now.
	Timeout time.Duration `json:"timeout_ns"`
}

const (
	minTimeout = 200 * time.Millisecond
	maxTimeout = 2 * time.Second
	// firstLull is the wait between a packet's records that is assumed until some are seen.
	firstLull = 300 * time.Millisecond
)

// Joiner turns sightings into journeys. It is for one goroutine.
type Joiner struct {
	out   Output
	stats Stats
	table table
	net   network
	sinks sinkLog

	now, lastRecord, lastUpkeep, shedAt model.Time
	// lull is the longest recent wait between two records of one packet.
	lull     time.Duration
	flushing bool

	// Scratch space for the packet in hand.
	visits, spare []visit
	guessed       bool // the order of two visits is a guess
	journey       model.Journey
}

// New returns a joiner that sends journeys to out.
func New(out Output) *Joiner {
	// The seed only spreads packets over buckets, so results do not depend on it.
	return &Joiner{out: out, lull: firstLull, net: newNetwork(), table: table{seed: rand.Uint64(), limit: MaxHeld()}}
}

// Stats returns the counts so far.
func (j *Joiner) Stats() Stats {
	s := j.stats
	s.Held, s.Timeout, s.Unlearned = j.table.packets, j.timeout(), j.net.unlearned
	return s
}

// Sighting takes one record.
func (j *Joiner) Sighting(s *model.Sighting) {
	j.stats.Sightings++
	switch {
	case s.Kind == model.WholePath:
		j.wholePath(s)
	case s.Flow.Kind == model.NoFlow:
		j.passOn(s)
	case s.Kind == model.PathSoFar:
		j.addStack(s)
	case len(s.Hops) == 0 || !s.Hops[0].Node.Known():
		j.passOn(s)
	default:
		j.addRecord(s)
	}
}

// Coverage takes a sender's count of its lost reports.
func (j *Joiner) Coverage(c *model.Coverage) {
	node := c.Sender.Node
	if !node.Known() {
		node = model.NodeAt(c.Sender.Addr)
	}
	if r := j.net.reporters[node]; r != nil && c.Sequenced {
		r.cover(c)
	}
}

// Interrupted says that records from before a time, or just after, went elsewhere
// or were lost uncounted. No drop is inferred from those packets.
func (j *Joiner) Interrupted(at model.Time) { j.shedAt = max(j.shedAt, at) }

// Advance moves event time on, and finishes the journeys that have waited long enough.
func (j *Joiner) Advance(now model.Time) {
	if now <= j.now {
		return
	}
	j.now = now
	for p := j.table.due(now); p != nil; p = j.table.due(now) {
		j.review(p)
	}
	if now.Sub(j.lastUpkeep) >= time.Second {
		j.lastUpkeep = now
		j.lull -= j.lull / 8
		j.net.upkeep(now)
	}
}

// Flush finishes every journey. Packets that may still have been on their way
// when the input ended are unfinished, not lost.
func (j *Joiner) Flush() {
	j.flushing = true
	j.now = max(j.now, j.lastRecord) + 1
	// All packets take each step together, so that each is judged on what all of them teach.
	for _, step := range []stage{open, settling, doubted, done} {
		var rest queue
		for p := j.table.earliest(); p != nil; p = j.table.earliest() {
			rest.push(p)
		}
		for p := rest.pop(); p != nil; p = rest.pop() {
			if p.stage == step {
				j.review(p)
			} else {
				j.table.schedule(p, j.now)
			}
		}
		j.net.measureBursts(binOf(j.now))
	}
	j.flushing = false
}

func (j *Joiner) timeout() time.Duration {
	return min(max(j.lull*3/2+100*time.Millisecond, minTimeout), maxTimeout)
}

// arrival returns the time of a record on a clock that does not fall behind Advance.
func (j *Joiner) arrival(s *model.Sighting) model.Time {
	at := max(s.Time, j.now)
	j.lastRecord = max(j.lastRecord, at)
	return at
}

// passOn sends on a record that cannot be joined to any other.
func (j *Joiner) passOn(s *model.Sighting) {
	out := &j.journey
	hops := append(out.Hops[:0], s.Hops...)
	*out = s.Journey
	out.Hops, out.Partial = hops, true
	j.emit(out)
}

func (j *Joiner) emit(out *model.Journey) {
	switch out.Verdict {
	case model.Delivered:
		j.stats.Delivered++
	case model.Dropped:
		j.stats.Dropped++
		if out.Drop.Inferred {
			j.stats.Inferred++
		}
	case model.Looped:
		j.stats.Looped++
	default:
		j.stats.Unfinished++
	}
	if out.Verdict == model.Dropped || out.Verdict == model.Looped {
		out.Interest = max(out.Interest, model.Abnormal)
	}
	j.out.Journey(out)
}
