package decode

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

func run(from, to uint32) (numbers []uint32) {
	for n := from; n <= to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func TestSequence(t *testing.T) {
	const again = 1 << 31 // marks a number that comes with new contents
	const top = 1<<22 - 1
	for name, c := range map[string]struct {
		numbers                    []uint32
		lost, duplicates, restarts uint64
	}{
		"wrap":                     {numbers: []uint32{top - 1, top, 0, 1}},
		"loss across the wrap":     {numbers: []uint32{top - 1, 1}, lost: 2},
		"reordered":                {numbers: []uint32{1, 3, 2, 6, 4, 5}},
		"reordered at the start":   {numbers: []uint32{3, 1, 2, 4}},
		"duplicated":               {numbers: []uint32{1, 1, 2, 3, 2, 5, 5}, lost: 1, duplicates: 3},
		"restart inside a window":  {numbers: append(run(0, 99), again, again+1, again+3), lost: 1, restarts: 1},
		"restart from far on":      {numbers: []uint32{50000, 50001, 0, 1}, restarts: 1},
		"restart that looks ahead": {numbers: []uint32{3_000_000, 3_000_001, 0, 1}, restarts: 1},
		"restart at random":        {numbers: []uint32{7, 8, 900_000, 900_001}, restarts: 1},
		"long outage":              {numbers: []uint32{1, 2, 3002}, lost: 2999},
		"straggler":                {numbers: slices.Concat(run(5000, 5100), []uint32{100}, run(5101, 5110))},
		"stuck at a value":         {numbers: []uint32{7, again + 7, 7, 7}},
	} {
		var s sequence
		for i, n := range c.numbers {
			s.add(n&top, 22, n>>16+n+1, model.Time(i)*model.Time(time.Millisecond))
			s.held(1)
		}
		equal(t, name, [3]uint64{s.recordsLost(), s.duplicates, s.restarts}, [3]uint64{c.lost, c.duplicates, c.restarts})
	}
}

func TestLostDatagramCountsForItsReports(t *testing.T) {
	for step, want := range map[uint32]uint64{1: 4, 4: 4} { // numbered by datagram, and by report
		var s sequence
		for _, n := range []uint32{0, 1, 2, 4} {
			s.add(n*step, 22, n+1, 0)
			s.held(4)
		}
		equal(t, "records lost", s.recordsLost(), want)
	}
}

func TestCoverageAddsUpUnderLossReorderAndDuplication(t *testing.T) {
	rng, r := rand.New(rand.NewPCG(1, 2)), newRig()
	const sent = 5000
	var frames [][]byte
	var lost uint64
	for n := range uint32(sent) {
		frame := reportFrame("192.0.2.1", stackReport(1<<22-2000+n, 1000, 0x20, 0xa000, hop(1, 100)))
		switch dice := rng.IntN(100); {
		case n < 10 || n > sent-10 || dice >= 12:
			frames = append(frames, frame)
		case dice < 5:
			lost++
		case dice < 8:
			frames = append(frames, frame, frame)
		default:
			frames = slices.Insert(frames, len(frames)-5, frame)
		}
	}
	r.feed(frames...).done()
	var total model.Coverage
	for i, c := range r.coverage {
		total.Received, total.Lost = total.Received+c.Received, total.Lost+c.Lost
		if i > 0 && c.Start != r.coverage[i-1].End {
			t.Errorf("coverage %d does not start where the last ended", i)
		}
	}
	equal(t, "covered", [2]uint64{total.Received, total.Lost}, [2]uint64{sent - lost, lost})
	equal(t, "lost", r.Totals().RecordsLost, lost)
	equal(t, "sightings", uint64(len(r.sightings)), sent-lost)
	equal(t, "packets", r.Totals().Packets, r.Totals().Records+r.Totals().Other[otherDuplicate])
}

// A sender keeps 16 bits of a digest, so one change in 65,536 goes unseen.
func TestDigestSeesEveryByteAndTheLength(t *testing.T) {
	changes, unseen := 0, 0
	for size := range 80 {
		b := make([]byte, size)
		before := uint16(digest(b))
		try := func(other []byte) {
			if changes++; uint16(digest(other)) == before {
				unseen++
			}
		}
		try(make([]byte, size+1))
		for at := range b {
			for b[at] = 1; b[at] != 0; b[at]++ {
				try(b)
			}
		}
	}
	if unseen > 3*changes>>16 {
		t.Errorf("%d of %d changes went unseen", unseen, changes)
	}
}
