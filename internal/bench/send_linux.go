package bench

import (
	"context"
	"encoding/binary"
	"net"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/model"
)

const sendBatch = 64

// Sender sends a stream's UDP payloads at a steady rate.
type Sender struct {
	Conn   *net.UDPConn
	Stream traffic.Stream
	// Segmented hands runs of datagrams to the kernel in one piece, which costs
	// the sender far less. On loopback it is cheaper for the receiver too.
	Segmented bool
	// PerSecond may be changed at any time.
	PerSecond, Sent atomic.Int64
}

// Run sends until ctx ends. A sender that falls behind does not catch up.
func (s *Sender) Run(ctx context.Context) error {
	const mostBehind = 20 * time.Millisecond
	conn, messages := ipv4.NewPacketConn(s.Conn), make([]ipv4.Message, sendBatch)
	for i := range messages {
		messages[i].Buffers = make([][]byte, 1)
	}
	for due := time.Now(); ctx.Err() == nil; {
		time.Sleep(time.Until(due))
		now := time.Now()
		for rest := s.fill(messages, model.TimeOf(now)); len(rest) > 0; {
			n, err := conn.WriteBatch(rest, 0)
			if err != nil {
				return err
			}
			rest = rest[n:]
		}
		s.Sent.Add(sendBatch)
		if due = due.Add(sendBatch * time.Second / time.Duration(s.PerSecond.Load())); now.Sub(due) > mostBehind {
			due = now
		}
	}
	return nil
}

func (s *Sender) fill(messages []ipv4.Message, now model.Time) []ipv4.Message {
	used, size := 0, 0
	for range sendBatch {
		payload := s.Stream(now)[traffic.Headers:]
		if !s.Segmented || len(payload) != size {
			m := &messages[used]
			m.Buffers[0], used, size = m.Buffers[0][:0], used+1, len(payload)
			if s.Segmented {
				m.OOB = segmentSize(m.OOB, size)
			}
		}
		m := &messages[used-1]
		m.Buffers[0] = append(m.Buffers[0], payload...)
	}
	return messages[:used]
}

func segmentSize(control []byte, size int) []byte {
	if control == nil {
		control = make([]byte, unix.CmsgSpace(2))
		h := (*unix.Cmsghdr)(unsafe.Pointer(&control[0]))
		h.Level, h.Type = unix.SOL_UDP, unix.UDP_SEGMENT
		h.SetLen(unix.CmsgLen(2))
	}
	binary.NativeEndian.PutUint16(control[unix.CmsgLen(0):], uint16(size))
	return control
}
