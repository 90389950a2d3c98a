package agent

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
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

// leases is both ends of the exchange that allows tagging (see bpf/trial.h):
// as a sink it answers trials, and as a source it turns answers into leases.
type leases struct {
	programs *programs
	socket   *net.UDPConn
	trials   *ringbuf.Reader
	port     uint16
	timeout  atomic.Int64
	running  sync.WaitGroup

	mu   sync.Mutex
	held map[kernel.AgentDestination]kernel.AgentLease
}

func startLeases(h *host, p *programs, port uint16) (*leases, error) {
	l := &leases{programs: p, port: port, held: map[kernel.AgentDestination]kernel.AgentLease{}}
	err := h.ns.Do(func() (err error) {
		l.socket, err = net.ListenUDP("udp", &net.UDPAddr{Port: int(port)})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf(`listen for the sinks' answers (the port is "udp_port" in the config): %w`, err)
	}
	if l.trials, err = ringbuf.NewReader(p.ArrivedTrials); err != nil {
		return nil, errors.Join(err, l.socket.Close())
	}
	l.running.Go(l.answer)
	l.running.Go(l.listen)
	return l, nil
}

func (l *leases) close() {
	_ = l.trials.Close()
	_ = l.socket.Close()
	l.running.Wait()
}

func (l *leases) answer() {
	var record ringbuf.Record
	for l.trials.ReadInto(&record) == nil {
		const nonceAt = 4
		to := netip.AddrFrom16(bytesOf(&view[kernel.AgentTrialBody](record.RawSample).AnswerTo)).Unmap()
		if to.IsGlobalUnicast() {
			answer := append([]byte(answerMagic), record.RawSample[nonceAt:nonceAt+8]...)
			// The source tries again, and stops tagging if no answer ever comes.
			_, _ = l.socket.WriteToUDPAddrPort(answer, netip.AddrPortFrom(to, l.port))
		}
	}
}

func (l *leases) listen() {
	buffer := make([]byte, answerLen+1)
	for {
		n, err := l.socket.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		nonce, ok := bytes.CutPrefix(buffer[:n], []byte(answerMagic))
		// Only the nonce is believed. What it stands for is the source's own record.
		var sent kernel.AgentSentTrial
		if n == answerLen && ok && l.programs.SentTrials.Lookup(nonce, &sent) == nil {
			_ = l.programs.SentTrials.Delete(nonce)
			l.grant(&sent)
		}
	}
}

// grant lets packets up to a trial's size be tagged, until a timeout after it was sent.
func (l *leases) grant(sent *kernel.AgentSentTrial) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lease := l.held[sent.To]
	renew(&lease, sent, time.Duration(l.timeout.Load()))
	if l.programs.Leases.Put(&sent.To, &lease) == nil {
		l.held[sent.To] = lease
	}
}

func renew(lease *kernel.AgentLease, sent *kernel.AgentSentTrial, timeout time.Duration) {
	until := sent.Time + uint64(timeout)
	for class := range min(int(sent.Length>>8), len(lease.Until)-1) + 1 {
		// A lease for bigger packets gives way only when it is not being renewed itself.
		if sent.Length >= lease.Length[class] || lease.Until[class] < sent.Time+uint64(timeout/2) {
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

// sweep makes room by forgetting the leases that have run out.
func (l *leases) sweep(now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for to, lease := range l.held {
		if slices.Max(lease.Until[:]) < uint64(now) {
			_ = l.programs.Leases.Delete(&to)
			delete(l.held, to)
		}
	}
}
