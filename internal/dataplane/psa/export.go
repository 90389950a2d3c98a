package psa

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/exporter"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	tick = 10 * time.Millisecond
	// retry is the pause between looks at a switch that cannot be read.
	retry = 500 * time.Millisecond
	// warnAgain is the least time between two warnings that a table is full.
	warnAgain = time.Minute
)

// Options describes one switch's exporter.
type Options struct {
	Node *Node
	// Interface is the far end of the switch's ExporterPort.
	Interface string
	// Namespace holds it and the way to the collector, or is nil for the process's own.
	Namespace *namespace.Namespace
	// Send, if set, takes each report's UDP payload in place of the collector.
	// The payload is valid only during the call.
	Send func(payload []byte)
	// Warn, if set, is told when the switch cannot be read, when it can again, and when it has no room for a flow.
	Warn func(string)
}

// Exporter turns a switch's letters and registers into reports.
type Exporter struct {
	node      *Node
	warn      func(string)
	link      *link
	outlet    *outlet
	registers registers
	// core is nil while the switch cannot be read. Nothing is sent then, so the
	// collector takes the node for silent and never for healthy.
	core          *exporter.Exporter
	warnedOfLimit bool
	trials        atomic.Uint64
	source, sink  refusals
	stop, stopped chan struct{}
}

// Start checks that the switch answers and has its entries, and reports until [Exporter.Close].
func Start(o Options) (*Exporter, error) {
	var port io.ReadWriteCloser
	err := o.Namespace.Do(func() (err error) {
		port, err = OpenPort(o.Interface, EtherType)
		return err
	})
	if err != nil {
		return nil, err
	}
	e, err := start(o, newLink(port, patience))
	if errors.Is(err, errSilent) {
		err = fmt.Errorf("%w: is %s the far end of its port %d?", err, o.Interface, ExporterPort)
	}
	return e, err
}

func start(o Options, l *link) (*Exporter, error) {
	e := &Exporter{node: o.Node, warn: o.Warn, link: l, stop: make(chan struct{}), stopped: make(chan struct{})}
	if e.warn == nil {
		e.warn = func(string) {}
	}
	var err error
	if e.outlet, err = openOutlet(&o); err != nil {
		return nil, errors.Join(err, l.port.Close())
	}
	if err := e.begin(); err != nil {
		e.outlet.close()
		return nil, errors.Join(err, l.port.Close())
	}
	go e.run()
	return e, nil
}

// begin starts afresh with the switch, which the collector sees as a restart of the node.
func (e *Exporter) begin() error {
	e.registers = registers{link: e.link, node: e.node}
	hello, err := e.link.begin(cmp.Or(rand.Uint32(), 1))
	if err == nil {
		err = e.registers.check(hello)
	}
	if err != nil {
		return err
	}
	e.core = exporter.New(exporter.Config{Settings: e.node.Settings, Objectives: e.node.config.Objectives, Send: func(payload []byte) {
		if e.registers.err == nil {
			e.outlet.send(payload)
		}
	}})
	return nil
}

func (e *Exporter) run() {
	defer close(e.stopped)
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for {
		select {
		case <-e.stop:
			if e.core != nil {
				e.link.flush(mail{e.core, e})
				e.core.Stop(e.link.now(), &e.registers)
			}
			return
		case <-ticks.C:
		}
		switch {
		case e.core != nil:
			if err := e.tick(); err != nil {
				e.warn(err.Error() + "; nothing is reported until it can be read")
				e.core = nil
				ticks.Reset(retry)
			}
		case e.begin() == nil:
			e.warn("the switch can be read again")
			ticks.Reset(tick)
		}
	}
}

func (e *Exporter) tick() error {
	defer e.outlet.flush()
	e.link.flush(mail{e.core, e})
	e.link.fetch()
	e.core.Tick(e.link.now(), &e.registers)
	if r := &e.registers; r.err == nil && r.otherLimits != e.warnedOfLimit {
		if e.warnedOfLimit = r.otherLimits; r.otherLimits {
			e.warn("the switch's entries are for other latency limits than the config's, so late packets are estimated: load them again")
		}
	}
	if e.registers.err != nil {
		return e.registers.err
	}
	const advice = `: narrow "watch", or compile the program with a larger -DHOPSIGHT_FLOWS`
	if e.source.grew(e.registers.unmeasured) {
		e.warn("the switch has no room for some flows as their source, so they pass unmeasured" + advice)
	}
	if e.sink.grew(e.registers.uncounted) {
		e.warn("the switch has no room for some flows as their sink, so they are uncounted, and loss on a dead path goes unjudged in the whole network" + advice)
	}
	return nil
}

// refusals follows the switch's count of packets whose flows found no slot.
type refusals struct {
	packets  atomic.Uint64
	warnedAt time.Time
}

// grew takes the latest count, and reports whether a warning is due.
func (r *refusals) grew(packets uint64) bool {
	if before := r.packets.Swap(packets); packets <= before || time.Since(r.warnedAt) < warnAgain {
		return false
	}
	r.warnedAt = time.Now()
	return true
}

// mail gives letters to the shared exporter, but for what only a P4 switch writes.
type mail struct {
	*exporter.Exporter
	e *Exporter
}

func (m mail) report(payload []byte) { m.e.outlet.send(payload) }

// trial answers as an agent does, so that one which is a source goes on tagging.
func (m mail) trial(nonce []byte, answerTo netip.Addr) {
	const magic = "HSA1"
	// The source tries again, and stops tagging if no answer ever comes.
	if answerTo.IsGlobalUnicast() && m.e.outlet.write(append([]byte(magic), nonce...), netip.AddrPortFrom(answerTo, m.e.node.Settings.UDPPort)) {
		m.e.trials.Add(1)
	}
}

// Close sends all that is left. The switch goes on tagging and stripping.
func (e *Exporter) Close() error {
	close(e.stop)
	<-e.stopped
	e.outlet.close()
	return e.link.port.Close()
}

// Stats counts since the exporter started.
type Stats struct {
	// Letters came from the switch. LettersLost were written, and never read.
	Letters     uint64 `json:"letters"`
	LettersLost uint64 `json:"letters_lost"`
	// TableFull packets passed the source untagged, and Uncounted ones the sink, since
	// their flows found no slot. These two count since the switch started.
	TableFull uint64 `json:"table_full"`
	Uncounted uint64 `json:"uncounted"`
	// Rejected frames could not be read.
	Rejected       uint64 `json:"rejected"`
	TrialsAnswered uint64 `json:"trials_answered"`
	Datagrams      uint64 `json:"datagrams"`
	SendErrors     uint64 `json:"send_errors"`
}

// Stats may be called from any goroutine.
func (e *Exporter) Stats() Stats {
	return Stats{
		Letters: e.link.received.Load(), LettersLost: e.link.lost.Load(), Rejected: e.link.rejected.Load(),
		TableFull: e.source.packets.Load(), Uncounted: e.sink.packets.Load(),
		TrialsAnswered: e.trials.Load(), Datagrams: e.outlet.datagrams.Load(), SendErrors: e.outlet.failures.Load(),
	}
}

// String gives one line that leaves out what is zero.
func (s Stats) String() string {
	parts := []string{model.Plural(s.Letters, "letter") + " from the switch"}
	add := func(n uint64, what string) {
		if n > 0 {
			parts = append(parts, model.FormatCount(n)+" "+what)
		}
	}
	add(s.LettersLost, "lost")
	add(s.TableFull, "packets unmeasured for a full table")
	add(s.Uncounted, "delivered uncounted")
	add(s.Rejected, "frames rejected")
	add(s.TrialsAnswered, "trials answered")
	add(s.SendErrors, "datagrams that could not be sent")
	return strings.Join(append(parts, model.Plural(s.Datagrams, "datagram")+" sent"), ", ")
}
