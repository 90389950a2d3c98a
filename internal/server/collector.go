package server

import (
	"log/slog"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/ingest/reshuffle"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/room"
)

const (
	// linkRaw is the pcap link type of a bare IP packet.
	linkRaw = 101
	// pulse is how often the clock is read while nothing arrives.
	pulse = 50 * time.Millisecond
	// catchUp is how far into a jump of the clock time still moves tick by
	// tick, so that what was waiting ends as it would have.
	catchUp = 10 * time.Second
	// closingTime bounds the work on a full queue at shutdown.
	closingTime = 3 * time.Second
)

// collector runs the engine on what the receiver delivers, keeping time by
// arrival. There is one engine however many sockets there are, because the
// records of one packet, or of one flow, come from different senders.
type collector struct {
	server   *Server
	receiver *receive.Receiver
	log      *slog.Logger
	started  model.Time
	stop     chan struct{}
	workers  sync.WaitGroup

	// mu guards the rest. It is let go between runs of a few hundred datagrams.
	mu       sync.Mutex
	config   *config.Config
	front    *pipeline.Front
	analyzer *analysis.Analyzer
	plan     *export.Plan
	exports  *export.Exports
	lastID   uint64
	// inlet is set for one collector of several, which leaves the judging to the analyzer.
	inlet    *reshuffle.Inlet
	nextTick model.Time
	frame    model.Frame
	used     uint64
	rejected map[string]uint64
	// shortOfMemory counts the ticks at which it was.
	shortOfMemory uint64
	// open says of each recent incident whether it was logged as open.
	open     map[string]bool
	stopping bool
	probes   probeLog
	// badReload is why the config file is not the one in use.
	badReload error
	cached    query.State
}

func newCollector(s *Server, receiver *receive.Receiver, plan *export.Plan, lastID uint64) *collector {
	c := &collector{
		server: s, receiver: receiver, log: s.log, started: receiver.Clock.Now(), stop: make(chan struct{}),
		config: s.options.Config, plan: plan, exports: s.exports, lastID: lastID, rejected: map[string]uint64{}, open: map[string]bool{},
	}
	if s.started.Role == config.CollectorRole {
		c.inlet = &reshuffle.Inlet{Reply: receiver.Reply}
	}
	c.newEngine(lastID+1, c.started)
	return c
}

func (c *collector) newEngine(firstID uint64, now model.Time) {
	cfg := c.config
	c.analyzer = analysis.New(analysis.Options{
		Objectives: cfg.Objectives, Names: cfg, FirstID: firstID, OnIncident: c.incident, OnWindow: c.window,
	})
	c.front = pipeline.NewFront(cfg, c.batch)
	c.front.WatchProbes(c.probes.add)
	c.front.Tap(c.exports.Tap())
	c.recallPaths()
	c.nextTick = now.Floor(pipeline.Tick)
}

func (c *collector) start() {
	c.keepTime(c.started)
	c.workers.Go(c.collect)
	c.workers.Go(c.watch)
	if c.inlet != nil {
		c.workers.Go(c.report)
	}
}

func (c *collector) collect() {
	ticker := time.NewTicker(pulse)
	defer ticker.Stop()
	// Time moves only to the pulse before this one. What arrived by then has
	// had a whole pulse to get from its socket to the queue, even if the
	// process was paused meanwhile.
	before := c.started
	for {
		select {
		case <-c.stop:
			return
		case <-c.receiver.Ready():
			c.take()
		case <-ticker.C:
			now := c.receiver.Clock.Now()
			if more := c.take(); !more {
				c.mu.Lock()
				c.keepTime(min(before, now))
				c.mu.Unlock()
			}
			before = now
		}
	}
}

func (c *collector) take() (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.receiver.Take(c.packet)
}

func (c *collector) packet(p *receive.Packet) {
	if c.keepTime(p.Time); c.relayed(p) {
		return
	}
	if p.IP {
		c.frame = model.Frame{Time: p.Time, Number: c.frame.Number + 1, Link: linkRaw, Length: uint32(len(p.Data)), Data: p.Data}
		c.front.Frame(&c.frame)
	} else {
		c.front.Datagram(p.Time, p.From, p.Data)
	}
	c.count(p)
}

// keepTime ticks on the same grid as the engine does for a capture.
func (c *collector) keepTime(now model.Time) {
	if c.hasReturned(now) {
		c.beginAgain(now)
	}
	for limit := c.nextTick.Add(catchUp); c.nextTick <= now; c.nextTick = c.nextTick.Add(pipeline.Tick) {
		if c.nextTick >= limit {
			c.nextTick = now.Floor(pipeline.Tick)
		}
		if room.Tight() {
			c.shortOfMemory++
		}
		c.front.Advance(c.nextTick)
		c.analyzer.Advance(c.nextTick)
	}
}

func (c *collector) batch(b *model.Batch) {
	o := &c.server.options
	if c.inlet != nil {
		c.share(b)
		return
	}
	c.analyzer.Add(b)
	c.stored(o.Store.Append(b))
	c.exports.Batch(b)
	if o.OnBatch != nil {
		o.OnBatch(b)
	}
}

func (c *collector) window(w model.Window) {
	o := &c.server.options
	c.stored(o.Store.PutWindow(w))
	c.exports.Window(w)
	if o.OnWindow != nil {
		o.OnWindow(w)
	}
}

func (c *collector) stored(err error) {
	if err != nil {
		c.log.Warn("history is incomplete", "error", err)
	}
}

// close is for a collector that was started, and one that was not.
func (c *collector) close() {
	c.receiver.Close()
	close(c.stop)
	c.workers.Wait()
	for deadline := time.Now().Add(closingTime); c.take() && time.Now().Before(deadline); {
		continue
	}
	c.remember()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endEngine()
}

func (c *collector) endEngine() {
	c.stopping = true
	c.front.Close()
	c.analyzer.Close()
	c.exports.Stop()
}
