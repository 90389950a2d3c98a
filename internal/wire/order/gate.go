package order

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

// Why a gate refuses an order that is signed.
var (
	ErrStale    = errors.New("the order is out of date, or is for another agent or an earlier start of this one")
	ErrReplayed = errors.New("the order has been seen before")
	ErrRate     = errors.New("orders are coming faster than the agent's rate")
)

// maxSeen is room for five times the orders that the highest rate lets live at once.
const maxSeen = 1 << 16

// Gate lets each order through once, at a bounded rate. It needs no shared clock
// and no file: an order names the gate's Boot and a deadline on its clock.
type Gate struct {
	Node uint32
	Boot [16]byte
	// seen has the deadline of each order that could still come again.
	seen        map[uint64]int64
	paid, swept int64
}

// NewGate returns a gate that no earlier order passes.
func NewGate(node uint32) *Gate {
	g := &Gate{Node: node, seen: map[uint64]int64{}, paid: -int64(time.Hour)}
	_, _ = rand.Read(g.Boot[:]) // it never fails
	return g
}

// Admit judges a signed order at a time in ns. A second's worth of the rate may be saved up.
func (g *Gate) Admit(o *Order, now int64, perSecond uint16) error {
	if o.Node != g.Node || o.Boot != g.Boot || o.Deadline < now || o.Deadline > now+int64(MaxLife) {
		return ErrStale
	}
	if now-g.swept > int64(time.Second) {
		g.swept = now
		for id, deadline := range g.seen {
			if deadline < now {
				delete(g.seen, id)
			}
		}
	}
	if _, seen := g.seen[o.ID]; seen {
		return ErrReplayed
	}
	if len(g.seen) >= maxSeen {
		return ErrRate
	}
	g.seen[o.ID] = o.Deadline
	paid := max(g.paid, now-int64(time.Second)) + int64(time.Second)/int64(perSecond)
	if paid > now {
		return ErrRate
	}
	g.paid = paid
	return nil
}

// Harmless reports whether an IP packet is a probe that hosts discard, or an
// order for the port of the next agent, in any tunnels. So even a holder of the
// key cannot have an agent send what it likes.
func Harmless(k Key, port uint16, ip []byte) bool {
	var p packet.Packet
	if p.ParseIP(ip) != nil {
		return false
	}
	for range stamp.MaxRoute {
		if p.IsFragment() || p.IPAt+p.Length != len(p.Data) {
			return false
		}
		if stamp.Discarded(&p) {
			return true
		}
		if p.Flow.Proto == packet.ProtoUDP {
			_, err := Open(k, p.Payload())
			return err == nil && p.Flow.DstPort == port
		}
		if !p.Unwrap() {
			break
		}
	}
	return false
}
