package rollup

import (
	"iter"
	"math/rand/v2"

	"github.com/hopsight/hopsight/internal/model"
)

const leastSlots = 64

// flowTable finds a flow with one cache miss, where a Go map takes three. It
// is open addressing, at most half full.
type flowTable struct {
	seed  uint64
	slots []flowSlot // a power of two
	count int
}

type flowSlot struct {
	hash uint64
	flow *flow
}

func newFlowTable() flowTable {
	return flowTable{seed: rand.Uint64(), slots: make([]flowSlot, leastSlots)}
}

func (t *flowTable) find(key *model.Flow) *flow {
	hash, mask := key.Hash(t.seed), uint64(len(t.slots)-1)
	for i := hash; ; i++ {
		slot := &t.slots[i&mask]
		if slot.flow == nil || slot.hash == hash && slot.flow.is(key) {
			return slot.flow
		}
	}
}

// home returns the slot at which the search for a hash starts.
func (t *flowTable) home(hash uint64) *flowSlot { return &t.slots[hash&uint64(len(t.slots)-1)] }

// guess returns a flow with that hash, if there is one, without a look at the flow itself.
func (t *flowTable) guess(hash uint64) *flow {
	for i := hash; ; i++ {
		if slot := t.home(i); slot.hash == hash || slot.flow == nil {
			return slot.flow
		}
	}
}

func (t *flowTable) add(f *flow) {
	if t.count++; 2*t.count > len(t.slots) {
		t.resize(2 * len(t.slots))
	}
	t.place(flowSlot{f.key.Hash(t.seed), f})
}

func (t *flowTable) place(slot flowSlot) {
	i, mask := slot.hash, uint64(len(t.slots)-1)
	for t.slots[i&mask].flow != nil {
		i++
	}
	t.slots[i&mask] = slot
}

func (t *flowTable) resize(size int) {
	old := t.slots
	t.slots = make([]flowSlot, size)
	for _, slot := range old {
		if slot.flow != nil {
			t.place(slot)
		}
	}
}

// keep removes the flows that are not wanted, and shrinks the table to fit.
func (t *flowTable) keep(wanted func(*flow) bool) {
	before := t.count
	for i := range t.slots {
		if f := t.slots[i].flow; f != nil && !wanted(f) {
			t.slots[i] = flowSlot{}
			t.count--
		}
	}
	if t.count < before {
		size := len(t.slots)
		for size > leastSlots && 8*t.count < size {
			size /= 2
		}
		t.resize(size) // also closes the holes, which would cut searches short
	}
}

func (t *flowTable) all() iter.Seq[*flow] {
	return func(yield func(*flow) bool) {
		for _, slot := range t.slots {
			if slot.flow != nil && !yield(slot.flow) {
				return
			}
		}
	}
}
