package receive

import (
	"math/rand/v2"
	"sync"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	blockBytes = 64 << 10 // holds the largest datagram
	blockItems = 512
	// itemBytes is what a packet costs beside its data, so that empty
	// datagrams fill the queue too.
	itemBytes   = 32
	spareBlocks = 16
)

type item struct {
	time model.Time
	from model.Addr
	end  uint32
	ip   bool
}

// block is a run of packets, laid end to end.
type block struct {
	items []item
	data  []byte
	next  *block
}

// queue carries packets from many readers to one consumer.
//
// Past half its limit it sheds packets at random, ever more of them. Shedding
// only when full would lose long runs, which look like a dead link; an even
// thinning shows as a loss rate in each sender's sequence numbers, which
// diagnosis allows for.
type queue struct {
	ready chan struct{}
	limit int

	mu         sync.Mutex
	head, tail *block
	spare      []*block
	bytes      int
	counts     Stats

	current Packet // the consumer's, kept here so that it is not allocated
}

func newQueue(limit int) *queue { return &queue{ready: make(chan struct{}, 1), limit: limit} }

// put does not wake the consumer. It reports whether so much waits that this is due.
func (q *queue) put(packets []Packet, refused int) (piling bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.counts.Received += uint64(len(packets) + refused)
	q.counts.Refused += uint64(refused)
	for i := range packets {
		if half := q.limit / 2; q.bytes > half && q.bytes-half > rand.IntN(half+1) {
			q.counts.Shed++
			continue
		}
		q.append(&packets[i])
	}
	return q.bytes > q.limit/128
}

func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *queue) append(p *Packet) {
	b := q.tail
	if b == nil || len(b.items) == blockItems || len(b.data)+len(p.Data) > blockBytes {
		b = q.grow()
	}
	b.data = append(b.data, p.Data...)
	b.items = append(b.items, item{p.Time, p.From, uint32(len(b.data)), p.IP})
	q.bytes += len(p.Data) + itemBytes
	q.counts.Queued++
}

func (q *queue) grow() *block {
	var b *block
	if n := len(q.spare); n > 0 {
		b, q.spare = q.spare[n-1], q.spare[:n-1]
	} else {
		b = &block{items: make([]item, 0, blockItems), data: make([]byte, 0, blockBytes)}
	}
	if q.tail == nil {
		q.head = b
	} else {
		q.tail.next = b
	}
	q.tail = b
	return b
}

func (q *queue) take(use func(*Packet)) (more bool) {
	q.mu.Lock()
	b := q.head
	if b != nil {
		if q.head = b.next; q.head == nil {
			q.tail = nil
		}
	}
	q.mu.Unlock()
	if b == nil {
		return false
	}

	var start uint32
	for _, it := range b.items {
		q.current = Packet{Time: it.time, From: it.from, Data: b.data[start:it.end:it.end], IP: it.ip}
		use(&q.current)
		start = it.end
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	q.bytes -= len(b.data) + len(b.items)*itemBytes
	q.counts.Queued -= uint64(len(b.items))
	q.counts.Delivered += uint64(len(b.items))
	if len(q.spare) < spareBlocks {
		*b = block{items: b.items[:0], data: b.data[:0]}
		q.spare = append(q.spare, b)
	}
	if q.head != nil {
		q.signal()
	}
	return q.head != nil
}

func (q *queue) stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	stats := q.counts
	stats.QueueBytes, stats.QueueLimit = q.bytes, q.limit
	return stats
}
