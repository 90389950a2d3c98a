package decode

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// window is how far back a late or repeated datagram is recognised.
	window = 1024
	// reorderTime is the longest that a datagram can trail those sent after it.
	reorderTime = 2 * time.Second
	// nearby is a step that is small enough to be reordering or loss at any rate.
	nearby = 64
)

// sequence follows one sender's sequence numbers.
type sequence struct {
	// sums holds a checksum of each datagram in the window, or 0 for a gap. It
	// tells a duplicate from a number that was used again after a restart.
	sums [window]uint16
	// highest is the newest number, and run how many numbers lead up to it
	// since the sender started or restarted.
	highest uint32
	run     uint64
	// before is what highest was before the last restart.
	before       uint32
	since, heard model.Time

	datagrams, reports         uint64
	lost, duplicates, restarts uint64
	// bunched counts the numbers in gaps of more than one, whether or not they came later.
	bunched uint64
	// lastReports is how many reports the last datagram held.
	lastReports uint32
	// counts is set once the numbers have gone up, and stuck once one was reused.
	counts, stuck bool
	// perDatagram or perReport is set once it is known what the numbers count.
	perDatagram, perReport bool
}

// digest hashes a datagram. At this length a CRC takes twice the instructions, even in hardware.
func digest(b []byte) uint32 {
	const turn = 23
	le, sum := binary.LittleEndian, uint64(len(b))
	for ; len(b) > 32; b = b[32:] {
		sum = bits.RotateLeft64(sum, turn) + le.Uint64(b)
		sum = bits.RotateLeft64(sum, turn) + le.Uint64(b[8:])
		sum = bits.RotateLeft64(sum, turn) + le.Uint64(b[16:])
		sum = bits.RotateLeft64(sum, turn) + le.Uint64(b[24:])
	}
	for ; len(b) > 4; b = b[4:] {
		sum = bits.RotateLeft64(sum, turn) + uint64(le.Uint32(b))
	}
	var last uint64
	for _, c := range b {
		last = last<<8 | uint64(c)
	}
	return uint32(model.Mix(sum, last))
}

// add takes a datagram's number, and reports whether the datagram came before.
func (s *sequence) add(number uint32, bits uint8, checksum uint32, now model.Time) (duplicate bool) {
	sum := max(1, uint16(checksum))
	step := int64(int32((number-s.highest)<<(32-bits)) >> (32 - bits))
	slot := &s.sums[number%window]
	switch {
	case s.run == 0:
		s.restart(number, now)
	case step > 0:
		s.forward(number, uint64(step), now)
	case step == 0 && !s.counts && (number == 0 || s.stuck):
		s.stuck = true // it does not number its reports
	case step <= -window || now.Sub(s.heard) > reorderTime && step < 0,
		step < 0 && uint64(-step) >= s.run-1 && now.Sub(s.since) > reorderTime: // too late to trail the run's first
		s.restarts++
		s.restart(number, now)
	case *slot == sum:
		s.duplicates++
		return true
	case step == 0:
		s.stuck = true
	case *slot == 0 && uint64(-step) < s.run:
		s.lost -= min(s.lost, 1)
	case *slot != 0 || uint64(-step) > s.run+nearby:
		s.restarts++
		s.restart(number, now)
	}
	*slot, s.heard = sum, now
	return false
}

func (s *sequence) forward(number uint32, step uint64, now model.Time) {
	s.counts = true
	if step == 1 {
		s.highest, s.run = number, s.run+1
		s.perDatagram = s.perDatagram || s.lastReports > 1
		return
	}
	if s.restarts > 0 && step > nearby && s.run < nearby && number-s.before-1 < nearby {
		// What looked like a restart was a straggler.
		s.restarts--
		s.lost += uint64(number - s.before - 1)
		s.restart(number, now)
		return
	}
	if !s.couldLose(number, step, now) {
		s.restarts++
		s.restart(number, now)
		return
	}
	// The specification numbers datagrams; some senders number the reports in them.
	s.perReport = !s.perDatagram && (s.perReport || step == uint64(s.lastReports))
	if s.perReport {
		s.lost += step - min(step, uint64(s.lastReports))
	} else {
		s.lost += step - 1
	}
	if step > 2 {
		s.bunched += step - 1
	}
	for i := range uint32(min(step, window)) {
		s.sums[(number-i)%window] = 0
	}
	s.highest, s.run = number, s.run+step
}

// couldLose reports whether the sender can have sent so many datagrams since the last.
func (s *sequence) couldLose(number uint32, step uint64, now model.Time) bool {
	const burst, headroom = 4096, 10
	if number < nearby && step > window {
		return false
	}
	rate := float64(s.run) / max(s.heard.Sub(s.since), time.Millisecond).Seconds()
	return float64(step) <= burst+headroom*rate*max(0, now.Sub(s.heard).Seconds())
}

func (s *sequence) restart(number uint32, now model.Time) {
	if s.run > 0 {
		s.bunched += window // any number of them may have been lost
	}
	clear(s.sums[:])
	s.before, s.highest, s.run, s.since = s.highest, number, 1, now
}

// held says how many reports the datagram just added had.
func (s *sequence) held(reports uint32) {
	s.datagrams++
	s.reports += uint64(reports)
	s.lastReports = reports
}

// recordsLost estimates how many reports the lost datagrams held.
func (s *sequence) recordsLost() uint64 {
	if s.reports == s.datagrams || s.perReport {
		return s.lost
	}
	return uint64(float64(s.lost)*float64(s.reports)/float64(s.datagrams) + 0.5)
}
