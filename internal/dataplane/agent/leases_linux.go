package agent

import (
	"cmp"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
)

const (
	// openAfter is how many lanes in a row must get through to a destination
	// before new ones are tagged untried. They all miss a path that has one
	// flow in 32 three times in 10,000.
	openAfter = 256
	// openPause is how long after a failed trial answers do not count towards
	// that, so that a lane that is still failing has time to show it.
	openPause       = uint64(5 * time.Second)
	maxDestinations = 4096
	sweepPeriod     = uint64(time.Second)
)

// table is one of the programs' maps.
type table interface {
	Put(key, value any) error
	Delete(key any) error
}

// leases decides what a source may tag (see bpf/lease.h), from the fates of its
// trials. Times are on the monotonic clock. It is for one goroutine.
type leases struct {
	lanes, open table
	timeout     uint64

	// awaited has the trials of the last timeout in the order sent, so their
	// rate bounds it. The first judged of them have been counted.
	awaited []*trial
	judged  int
	byNonce map[uint64]*trial

	held         map[uint64]kernel.AgentLease
	destinations map[kernel.AgentDestination]*destination
	swept        uint64
}

type trial struct {
	kernel.AgentSentTrial
	answered bool
}

// destination is the evidence that every path to an address carries tags.
type destination struct {
	// passed has the lanes with the biggest trials answered since the last that failed.
	passed         []passedLane
	tried, resumes uint64
	open           bool
}

type passedLane struct{ lane, length uint32 }

func newLeases(lanes, open table) *leases {
	return &leases{
		lanes: lanes, open: open, byNonce: map[uint64]*trial{},
		held: map[uint64]kernel.AgentLease{}, destinations: map[kernel.AgentDestination]*destination{},
	}
}

func (l *leases) sent(record *kernel.AgentSentTrial) {
	t := &trial{AgentSentTrial: *record}
	l.awaited, l.byNonce[t.Nonce] = append(l.awaited, t), t
}

// answered lets a lane's packets up to a trial's size be tagged, until a timeout after it was sent.
func (l *leases) answered(nonce uint64) {
	t := l.byNonce[nonce]
	if t == nil {
		return
	}
	delete(l.byNonce, nonce)
	t.answered = true
	lease := l.held[t.Lane]
	renew(&lease, &t.AgentSentTrial, l.timeout)
	if l.lanes.Put(&t.Lane, &lease) == nil {
		l.held[t.Lane] = lease
	}
}

func renew(lease *kernel.AgentLease, sent *kernel.AgentSentTrial, timeout uint64) {
	until := sent.Time + timeout
	for class := range min(int(sent.Length>>8), len(lease.Until)-1) + 1 {
		// A lease for bigger packets gives way only when it is not being renewed itself.
		if sent.Length >= lease.Length[class] || lease.Until[class] < sent.Time+timeout/2 {
			if until > lease.Until[class] || sent.Length > lease.Length[class] {
				lease.Until[class], lease.Length[class] = until, min(sent.Length, classLimit(class))
			}
		}
	}
}

// classLimit is the greatest length in a size class. The last has no limit.
func classLimit(class int) uint32 {
	if class == len(kernel.AgentLease{}.Until)-1 {
		return 1 << 16
	}
	return uint32(class+1)<<8 - 1
}

// advance judges each trial half a timeout after it left. To count answers as
// they come would let them outrun the failures among them.
func (l *leases) advance(now uint64) {
	for ; l.judged < len(l.awaited) && l.awaited[l.judged].Time+l.timeout/2 <= now; l.judged++ {
		l.judge(l.awaited[l.judged])
	}
	for ; l.judged > 0 && l.awaited[0].Time+l.timeout <= now; l.judged-- {
		delete(l.byNonce, l.awaited[0].Nonce)
		l.awaited = l.awaited[1:]
	}
	if now >= l.swept+sweepPeriod {
		l.sweep(now)
	}
}

func (l *leases) judge(t *trial) {
	to := kernel.AgentDestination(t.To)
	d := l.destinations[to]
	if d == nil {
		if len(l.destinations) >= maxDestinations {
			return
		}
		d = &destination{}
		l.destinations[to] = d
	}
	d.tried = t.Time
	if !t.answered {
		d.passed, d.resumes = nil, t.Time+openPause
		l.shut(to, d)
	} else if t.Time >= d.resumes {
		if length := d.pass(passedLane{uint32(t.Lane), t.Length}); length > 0 {
			d.open = true
			_ = l.open.Put(&to, &kernel.AgentOpenLease{Until: t.Time + l.timeout, Length: length}) // or each lane earns its own
		}
	}
}

// pass notes an answered trial, and returns the size that enough lanes have carried, or 0.
func (d *destination) pass(p passedLane) uint32 {
	if i := slices.IndexFunc(d.passed, func(old passedLane) bool { return old.lane == p.lane }); i >= 0 {
		p.length = max(p.length, d.passed[i].length)
		d.passed = slices.Delete(d.passed, i, i+1)
	}
	at, _ := slices.BinarySearchFunc(d.passed, p, func(a, b passedLane) int { return cmp.Compare(b.length, a.length) })
	if d.passed = slices.Insert(d.passed, at, p); len(d.passed) < openAfter {
		return 0
	}
	d.passed = d.passed[:openAfter]
	return d.passed[openAfter-1].length
}

func (l *leases) shut(to kernel.AgentDestination, d *destination) {
	if d.open {
		_ = l.open.Delete(&to)
		d.open = false
	}
}

// sweep makes room by forgetting what has run out. Paths may change unseen
// while a destination is idle, so its evidence goes too.
func (l *leases) sweep(now uint64) {
	l.swept = now
	for lane, lease := range l.held {
		if slices.Max(lease.Until[:]) < now {
			_ = l.lanes.Delete(&lane)
			delete(l.held, lane)
		}
	}
	for to, d := range l.destinations {
		if d.tried+openPause+l.timeout < now {
			l.shut(to, d)
			delete(l.destinations, to)
		}
	}
}
