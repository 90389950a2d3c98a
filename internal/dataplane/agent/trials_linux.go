package agent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/ringbuf"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
)

// An answer is these four bytes and then the trial's nonce.
const (
	answerMagic = "HSA1"
	answerLen   = len(answerMagic) + 8
)

// trials is both ends of the exchange that allows tagging (see bpf/trial.h):
// as a sink it answers trials, and as a source it turns answers into leases.
type trials struct {
	socket  *net.UDPConn
	arrived *ringbuf.Reader
	sent    *ring
	port    uint16
	timeout atomic.Int64
	running sync.WaitGroup
}

func startTrials(h *host, programs *programs, p *policy) (*trials, error) {
	t := &trials{port: p.agent.UDPPort}
	t.timeout.Store(int64(p.agent.AckTimeout))
	err := h.ns.Do(func() (err error) {
		t.socket, err = listenUDP(t.port)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf(`listen for the sinks' answers (the port is "udp_port" in the config): %w`, err)
	}
	if t.arrived, err = ringbuf.NewReader(programs.ArrivedTrials); err != nil {
		return nil, errors.Join(err, t.socket.Close())
	}
	if t.sent, err = openRing(programs.SentTrials); err != nil {
		return nil, errors.Join(err, t.socket.Close(), t.arrived.Close())
	}
	t.running.Go(t.answer)
	t.running.Go(func() { t.listen(newLeases(programs.Leases, programs.OpenLeases)) })
	return t, nil
}

func (t *trials) close() {
	_ = t.arrived.Close()
	_ = t.socket.Close()
	t.running.Wait()
	_ = t.sent.Close()
}

func (t *trials) answer() {
	var record ringbuf.Record
	for t.arrived.ReadInto(&record) == nil {
		const nonceAt = 4
		to := netip.AddrFrom16(bytesOf(&view[kernel.AgentTrialBody](record.RawSample).AnswerTo)).Unmap()
		if to.IsGlobalUnicast() {
			answer := append([]byte(answerMagic), record.RawSample[nonceAt:nonceAt+8]...)
			// The source tries again, and stops tagging if no answer ever comes.
			_, _ = t.socket.WriteToUDPAddrPort(answer, netip.AddrPortFrom(to, t.port))
		}
	}
}

func (t *trials) listen(l *leases) {
	buffer := make([]byte, answerLen+1)
	for due := int64(0); ; {
		if now := monotonic(); now >= due {
			l.timeout = uint64(t.timeout.Load())
			l.advance(uint64(now))
			due = now + int64(tickPeriod)
			_ = t.socket.SetReadDeadline(time.Now().Add(tickPeriod))
		}
		n, err := t.socket.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		t.sent.drain(func(record []byte) { l.sent(view[kernel.AgentSentTrial](record)) })
		// Only the nonce is believed. What it stands for is the source's own record.
		if nonce, ok := bytes.CutPrefix(buffer[:n], []byte(answerMagic)); ok && n == answerLen {
			l.answered(binary.NativeEndian.Uint64(nonce))
		}
	}
}
