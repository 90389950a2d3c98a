package agent

import (
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
)

type mapTable[K comparable, V any] map[K]V

func (m mapTable[K, V]) Put(key, value any) error {
	m[*key.(*K)] = *value.(*V)
	return nil
}

func (m mapTable[K, V]) Delete(key any) error {
	delete(m, *key.(*K))
	return nil
}

// lessor plays trials to one destination, a millisecond apart.
type lessor struct {
	*leases
	lanes      mapTable[uint64, kernel.AgentLease]
	open       mapTable[kernel.AgentDestination, kernel.AgentOpenLease]
	now, nonce uint64
}

func newLessor() *lessor {
	l := &lessor{lanes: mapTable[uint64, kernel.AgentLease]{}, open: mapTable[kernel.AgentDestination, kernel.AgentOpenLease]{}}
	l.leases = newLeases(l.lanes, l.open)
	l.timeout = uint64(2 * time.Second)
	return l
}

func (l *lessor) wait(d time.Duration) {
	l.now += uint64(d)
	l.advance(l.now)
}

func (l *lessor) try(lane int, length uint32, answered bool) {
	l.nonce++
	if l.sent(&kernel.AgentSentTrial{Nonce: l.nonce, Time: l.now, Lane: uint64(lane), Length: length}); answered {
		l.answered(l.nonce)
	}
	l.wait(time.Millisecond)
}

// openFor returns the size up to which untried lanes are tagged, once all trials are judged.
func (l *lessor) openFor() uint32 {
	l.wait(time.Second)
	if lease := l.open[kernel.AgentDestination{}]; lease.Until > l.now {
		return lease.Length
	}
	return 0
}

func TestUntriedFlowsAreTaggedOnlyWhileEveryPathWorks(t *testing.T) {
	l := newLessor()
	tryAll := func(lanes int, length uint32) {
		for lane := range lanes {
			l.try(lane, length, true)
		}
	}
	expect := func(when string, want uint32) {
		t.Helper()
		if got := l.openFor(); got != want {
			t.Errorf("%s, untried lanes may have %d bytes, want %d", when, got, want)
		}
	}
	tryAll(openAfter-1, 100)
	tryAll(openAfter-1, 100)
	expect("with one lane too few", 0)
	tryAll(openAfter, 100)
	expect("with enough", 100)
	tryAll(openAfter-1, 1500)
	expect("while a path may be too small for big packets", 100)
	tryAll(openAfter, 1500)
	expect("once those have gone every way", 1500)

	l.try(openAfter, 100, false)
	tryAll(2*openAfter, 1500)
	expect("just after a failure", 0)
	l.wait(time.Duration(openPause))
	tryAll(openAfter, 1500)
	expect("well after it", 1500)

	l.wait(time.Minute)
	if left := len(l.lanes) + len(l.open) + len(l.held) + len(l.destinations) + len(l.awaited) + len(l.byNonce); left > 0 {
		t.Errorf("%d entries outlive their use", left)
	}
	l.try(0, 100, true)
	expect("after a silence", 0)
}

func TestALeaseRunsFromWhenItsTrialLeft(t *testing.T) {
	l := newLessor()
	l.try(7, 600, false)
	if l.answered(l.nonce + 1); len(l.lanes) > 0 {
		t.Error("an answer to no trial gave a lease")
	}
	l.wait(1500 * time.Millisecond)
	l.answered(l.nonce)
	want := kernel.AgentLease{Until: [8]uint64{2e9, 2e9, 2e9}, Length: [8]uint32{255, 511, 600}}
	if len(l.lanes) != 1 || l.lanes[7] != want {
		t.Errorf("the leases are %v", l.lanes)
	}
}
