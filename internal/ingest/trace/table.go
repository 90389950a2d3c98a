package trace

import (
	"time"
	"unsafe"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
)

const (
	maxPackets = 1 << 18
	// buckets is sparse, as each packet passed in a chain is a cache miss.
	buckets = 4 * maxPackets
	// recordsPerPacket bounds the records of all packets together, and maxRecords those of one.
	recordsPerPacket = 4
	maxRecords       = 128

	slotWidth = 50 * time.Millisecond
	slots     = 64
)

// stage is how far a packet is on its way to a verdict.
type stage uint8

const (
	// open waits for more records.
	open stage = iota
	// settling has taught what it could, and waits for its neighbours to do so.
	settling
	// doubted stopped short, and waits for evidence of why.
	doubted
	// done was sent on, and stays to catch stragglers.
	done
)

// record is what one node said about a packet.
type record struct {
	hop  model.Hop
	at   model.Time
	from *reporter
	next *record
	ttl  level
	// doubled says that it came twice.
	doubled bool
}

// packet is all that is known of one fingerprint.
type packet struct {
	flow        model.Flow
	id, hash    uint64
	chain, next *packet // in its bucket, and in its slot of the wheel
	state       *flowState

	records, stack *record // newest first
	size, nodes    int32   // how many records, and from how many nodes
	depth          int32   // how many hops in the stack
	time           model.Time
	first, last    model.Time // by the joiner's clock
	length, weight uint32
	delay          time.Duration
	delayKind      model.DelayKind
	sampling       model.Sampling
	interest       model.Interest
	stage          stage
	// counted says that it is in site's count of short journeys.
	counted bool
	// voted says that its records have had their say on the order of their nodes.
	voted bool
	// twin says that other packets have its fingerprint. The first of them holds twins.
	twin  bool
	twins *twins
	// echo follows a finished packet with the same fingerprint, and may be only a stray copy of it.
	echo bool
	// grew says that news came after it was sent on, and lost that it was sent on as lost.
	grew, lost bool
	// tunnelled says that some copy of it was inside a tunnel.
	tunnelled bool
	// fringe says that some nodes may not have been asked to copy it.
	fringe    bool
	headerTTL uint8
	header    []byte

	drop      model.Drop
	drops     uint32
	showsLoss bool  // as its drop report had it
	site      *site // where it stopped short
}

type queue struct{ head, tail *packet }

func (q *queue) push(p *packet) {
	p.next = nil
	if q.head == nil {
		q.head = p
	} else {
		q.tail.next = p
	}
	q.tail = p
}

func (q *queue) pop() *packet {
	p := q.head
	if p != nil {
		q.head = p.next
	}
	return p
}

// table holds packets by fingerprint, and on a timing wheel by when each is next due.
type table struct {
	seed    uint64
	limit   int
	buckets []*packet
	wheel   [slots]queue
	cursor  int64 // the first slot that has not been emptied

	packets, records, waiting int
	freePackets               *packet
	freeRecords               *record
	freeTwins                 *twins
}

func (t *table) hash(flow *model.Flow, id uint64) uint64 {
	return model.Mix(flow.Hash(t.seed), id^t.seed)
}

func (t *table) find(flow *model.Flow, id uint64) (p *packet, hash uint64) {
	if t.buckets == nil {
		t.buckets = make([]*packet, buckets)
	}
	hash = t.hash(flow, id)
	for p = t.buckets[hash%buckets]; p != nil; p = p.chain {
		if p.hash == hash && p.id == id && p.flow == *flow {
			break
		}
	}
	return p, hash
}

// above reports whether so many eighths of the table are in use.
func (t *table) above(eighths int) bool {
	limit := t.limit * eighths / 8
	return t.packets >= limit || t.records >= limit*recordsPerPacket
}

// sweep removes packets that were sent on, and of which nothing was heard since a time.
func (t *table) sweep(since model.Time) {
	for i := range t.wheel {
		all := t.wheel[i]
		t.wheel[i] = queue{}
		for p := all.pop(); p != nil; p = all.pop() {
			if p.stage == done && !p.grew && p.last < since && p.twins == nil {
				t.waiting--
				t.remove(p)
			} else {
				t.wheel[i].push(p)
			}
		}
	}
}

func (t *table) insert(flow *model.Flow, id, hash uint64) *packet {
	if t.freePackets == nil {
		block := make([]packet, 256)
		for i := range block {
			block[i].next, t.freePackets = t.freePackets, &block[i]
		}
	}
	p, bucket := t.freePackets, &t.buckets[hash%buckets]
	t.freePackets = p.next
	*p = packet{flow: *flow, id: id, hash: hash, chain: *bucket, header: p.header[:0]}
	*bucket = p
	t.packets++
	return p
}

// remove frees a packet that is not on the wheel.
func (t *table) remove(p *packet) {
	link := &t.buckets[p.hash%buckets]
	for *link != p {
		link = &(*link).chain
	}
	*link = p.chain
	t.release(&p.records)
	t.release(&p.stack)
	if p.twins != nil {
		p.twins.nextFree, t.freeTwins = t.freeTwins, p.twins
	}
	p.next, t.freePackets = t.freePackets, p
	t.packets--
}

// reuse empties a packet for the next one with its fingerprint.
func (t *table) reuse(p *packet) {
	t.release(&p.records)
	t.release(&p.stack)
	*p = packet{flow: p.flow, id: p.id, hash: p.hash, chain: p.chain, next: p.next, twin: p.twin, twins: p.twins}
}

// prepend puts a record at the head of a list, for the caller to fill.
func (t *table) prepend(list **record, hop *model.Hop, at model.Time) *record {
	if t.freeRecords == nil {
		block := make([]record, 1024)
		for i := range block {
			block[i].next, t.freeRecords = t.freeRecords, &block[i]
		}
	}
	r := t.freeRecords
	t.freeRecords = r.next
	r.hop, r.at, r.doubled, r.next = *hop, at, false, *list
	*list = r
	t.records++
	return r
}

func (t *table) release(list **record) {
	for *list != nil {
		r := *list
		*list = r.next
		r.next, t.freeRecords = t.freeRecords, r
		t.records--
	}
}

// start sets the wheel's clock if nothing is on it.
func (t *table) start(now model.Time) {
	if t.waiting == 0 {
		t.cursor = int64(now) / int64(slotWidth)
	}
}

// schedule has the packet come due just after a time, or sooner if that is beyond the wheel.
func (t *table) schedule(p *packet, at model.Time) {
	slot := min(max(int64(at)/int64(slotWidth)+1, t.cursor), t.cursor+slots-1)
	t.wheel[uint64(slot)%slots].push(p)
	t.waiting++
}

// due takes a packet whose time has come off the wheel, or returns nil.
func (t *table) due(now model.Time) *packet {
	for last := int64(now) / int64(slotWidth); t.cursor <= last; t.cursor++ {
		if p := t.wheel[uint64(t.cursor)%slots].pop(); p != nil {
			t.waiting--
			return p
		}
		if t.waiting == 0 {
			t.cursor = last
		}
	}
	return nil
}

// earliest takes the packet that is due first off the wheel, or returns nil.
func (t *table) earliest() *packet {
	for slot := t.cursor; t.waiting > 0; slot++ {
		if p := t.wheel[uint64(slot)%slots].pop(); p != nil {
			t.waiting--
			return p
		}
	}
	return nil
}

// MaxHeld returns the bound on Stats.Held. Packets are pooled and never freed,
// so they have a fixed share of the memory.
func MaxHeld() int {
	return room.Share(maxPackets, int(unsafe.Sizeof(packet{})+recordsPerPacket*unsafe.Sizeof(record{})))
}
