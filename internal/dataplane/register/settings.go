package register

import (
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// Settings is all that the per-packet half needs to know. It matches no
// objectives: it counts late packets against every limit, and the exporter
// keeps the counts that apply. Durations are nanoseconds.
type Settings struct {
	Node uint32
	// Epoch is the length of an eventful slice.
	Epoch uint32
	// LongQueue is the wait from which a port counts as contended.
	LongQueue uint32
	// Unseen is the least delay outside the nodes that the sink adds to a
	// packet's delay, or 0 to add none.
	Unseen uint32
	// Limits rise. Those not in use are 2^32-1.
	Limits  [pathwise.MaxLimits]uint32
	UDPPort uint16
	// Revision must change whenever Limits do.
	Revision uint8
	_        uint8
}

// NewSettings returns the default settings for a node under these objectives.
func NewSettings(node uint32, objectives []model.Objective) Settings {
	s := Settings{
		Node: node, UDPPort: pathwise.DefaultPort,
		Epoch: uint32(10 * time.Millisecond), Unseen: uint32(time.Millisecond),
	}
	var limits []uint32
	for i := range objectives {
		for _, target := range objectives[i].Latency {
			limits = append(limits, Nanoseconds(target.Limit))
		}
	}
	slices.Sort(limits)
	for i := copy(s.Limits[:], slices.Compact(limits)); i < len(s.Limits); i++ {
		s.Limits[i] = math.MaxUint32
	}
	// A queue must count as long well before it can break an objective.
	s.LongQueue = max(min(uint32(2*time.Millisecond), s.Limits[0]/4), 1)
	return s
}

// AllowFor raises LongQueue for a node with a port as slow as this, in bit/s. A
// few packets in line there are chance and not contention, however long they take.
func (s *Settings) AllowFor(speed uint64) {
	const sixteenPackets = 16 * 1500 * 8 * uint64(time.Second)
	if speed > 0 {
		s.LongQueue = max(s.LongQueue, uint32(min(sixteenPackets/speed, uint64(s.Limits[0]/3))))
	}
}

// Nanoseconds fits a duration into a register, stopping at 4.29 s.
func Nanoseconds(d time.Duration) uint32 { return uint32(min(max(d, 0), math.MaxUint32)) }
