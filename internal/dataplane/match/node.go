package match

import (
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/wire/mirror"
)

const (
	// Session is the ERSPAN session of every copy but the marked ones.
	Session = 1
	// burst is how long a node may save up its rate.
	burst        = int64(100 * time.Millisecond)
	ticksOf100ns = 1
)

// Node makes one node's copies, in ERSPAN III.
type Node struct {
	Rules
	// Limited counts the copies that the rate limit held back.
	Limited uint64
	// sequences has the next number of the usual session, and of the marked one.
	sequences [2]uint32
	// paid is the time up to which the rate has been spent.
	paid int64
}

// NewNode returns a node that follows a "mirrors" section.
func NewNode(m config.Mirrors) *Node { return &Node{Rules: Rules{Mirrors: m.WithDefaults()}} }

// Copy appends the copy of a frame to b, from its GRE header on, and reports
// whether there is one. length is the frame's size on the wire, and now the
// node's clock in ns.
func (n *Node) Copy(b, frame []byte, length int, egress bool, now int64) ([]byte, bool) {
	reason := n.Match(frame, now)
	if reason == None {
		return b, false
	}
	session, sequence := uint16(Session), &n.sequences[0]
	if reason == Marked {
		session, sequence = n.MarkedSession, &n.sequences[1]
	}
	// A copy that is held back still takes a number, so that the collector
	// sees lost telemetry and not a lost packet.
	*sequence++
	if !n.spend(now) {
		n.Limited++
		return b, false
	}
	frame = frame[:min(len(frame), int(n.Truncate))]
	h := mirror.Header{
		Kind: mirror.ERSPAN3, HasSeq: true, Seq: *sequence - 1, Session: session, Truncated: length > len(frame),
		Timestamp: uint32(now / 100), Granularity: ticksOf100ns, Egress: egress,
	}
	return append(h.Append(b), frame...), true
}

func (n *Node) spend(now int64) bool {
	cost := int64(time.Second) / int64(n.Rate)
	paid := max(n.paid, now-max(burst, cost)) + cost
	if paid > now {
		return false
	}
	n.paid = paid
	return true
}
