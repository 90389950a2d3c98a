package agent

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/dataplane/exporter"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/ingest/reshuffle"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// sendPatience bounds how long a tick waits for a full socket. Reports are
// numbered, so the collector knows of any that are given up.
const sendPatience = 200 * time.Millisecond

// reporter turns what the programs count and queue into datagrams.
type reporter struct {
	mu        sync.Mutex
	registers registers
	exporter  *exporter.Exporter
	drops     dropTables
	packets   packetReports
	// messages wakes the exporter, and reports holds reports about single packets.
	messages, reports *ring
	forgetRoutes      int64

	socket     *net.UDPConn
	collectors []netip.AddrPort
	// shares is set if there are several.
	shares *reshuffle.Reshuffler
	divert func([]byte)
	// muted is set in mirrors mode, whose copies are the only telemetry.
	muted bool

	dropped, datagrams, sendErrors uint64
}

func newReporter(h *host, programs *programs, p *policy, divert func([]byte)) (*reporter, error) {
	r := &reporter{registers: registers{programs: programs}, divert: divert}
	r.drops = dropTables{programs: programs, explainer: explainer{h, map[netip.Addr]string{}}}
	r.exporter = exporter.New(exporter.Config{Settings: p.registers, Objectives: p.config.Objectives, Send: r.send})
	r.packets = packetReports{node: p.node.ID, send: r.send, explainer: &r.drops.explainer}
	var errMessages, errReports error
	r.messages, errMessages = openRing(programs.Messages)
	r.reports, errReports = openRing(programs.PacketReports)
	err := errors.Join(errMessages, errReports, h.ns.Do(func() (err error) {
		r.socket, err = listenUDP(0)
		return err
	}))
	if err != nil {
		r.close()
		return nil, fmt.Errorf("prepare to report: %w", err)
	}
	return r, nil
}

func (r *reporter) close() {
	for _, ring := range []*ring{r.messages, r.reports} {
		if ring != nil {
			_ = ring.Close()
		}
	}
	if r.shares != nil {
		r.shares.Close()
	}
	if r.socket != nil {
		_ = r.socket.Close()
	}
}

func (r *reporter) reconfigure(p *policy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.muted = p.mirrors()
	r.exporter.Reconfigure(p.registers, p.config.Objectives)
}

func (r *reporter) setCollectors(h *host, p *policy) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Equal(r.collectors, p.collectors) {
		return nil
	}
	var shares *reshuffle.Reshuffler
	if len(p.collectors) > 1 {
		err := h.ns.Do(func() (err error) {
			shares, err = reshuffle.New(reshuffle.Options{Collectors: p.collectorNames, Addrs: p.collectors, DeadAfter: p.config.Serve.DeadAfter})
			return err
		})
		if err != nil {
			return err
		}
	}
	if r.shares != nil {
		r.shares.Close()
	}
	r.collectors, r.shares = p.collectors, shares
	return nil
}

func (r *reporter) setPorts(ports []port) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.registers.ports = ports
}

func (r *reporter) addStats(s *Stats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Drops, s.Datagrams, s.SendErrors = r.dropped, r.datagrams, r.sendErrors
	if r.shares != nil {
		for _, m := range r.shares.Members() {
			s.SendErrors += m.Failed
		}
	}
}

func (r *reporter) send(payload []byte) {
	if r.muted {
		return
	}
	if r.divert != nil {
		r.divert(payload)
	} else if r.shares != nil {
		r.shares.Datagram(model.Time(monotonic()), 0, model.Addr{}, payload)
	} else if len(r.collectors) == 0 {
		return // the agent failed to start
	} else if _, err := r.socket.WriteToUDPAddrPort(payload, r.collectors[0]); err != nil {
		r.sendErrors++
		return
	}
	r.datagrams++
}

func (r *reporter) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shares != nil {
		r.shares.Advance(model.Time(monotonic()))
		defer r.shares.Flush()
	}
	r.gather()
	r.exporter.Tick(monotonic(), &r.registers)
}

// finish sends all that is left.
func (r *reporter) finish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gather() // ends the round of drops
	time.Sleep(time.Millisecond)
	r.gather()
	r.exporter.Stop(monotonic(), &r.registers)
}

// gather ends with the exporter's messages, so that they are as fresh as the
// registers that it then reads.
func (r *reporter) gather() {
	_ = r.socket.SetWriteDeadline(time.Now().Add(sendPatience))
	if now := monotonic(); now > r.forgetRoutes {
		clear(r.drops.routes)
		r.forgetRoutes = now + int64(time.Second)
	}
	r.reports.drain(func(record []byte) {
		report := view[kernel.AgentPacketReport](record)
		if packets := r.packets.add(report); report.Dropped != 0 {
			r.countDrops(report.Out, packets)
		}
	})
	r.packets.flush(r.registers.programs)
	r.drops.collect(func(now int64, drop *register.Drop) {
		if drop.Class != pathwise.OutOfHops {
			r.countDrops(drop.Port, drop.Count)
		}
		r.exporter.Dropped(now, drop)
	})
	r.messages.drain(func(record []byte) { deliverMessage(record, r.exporter) })
}

func (r *reporter) countDrops(portID uint32, n uint64) {
	r.dropped += n
	for _, p := range r.registers.ports {
		if uint32(p.Id) == portID {
			r.registers.drops[p.Slot] += n
		}
	}
}
