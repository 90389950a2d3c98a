package server

import (
	"fmt"
	"maps"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/offline"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/room"
)

// The reasons for not using a datagram that are the server's own.
const (
	notTelemetry = "not telemetry"
	nothingNew   = "duplicate or empty report"
	overload     = "overload"
)

// farBehind is the lag of analysis at which verdicts are no longer the present.
const farBehind = 5 * time.Second

// count gives each datagram one fate. One with any good record in it was used.
func (c *collector) count(p *receive.Packet) {
	switch used, reason := c.front.Outcome(); {
	case used:
		if c.used++; c.inlet != nil {
			c.inlet.Direct(p.Time)
		}
	case reason != "":
		c.rejected[reason]++ // the decoder bounds the reasons
	case p.IP:
		c.rejected[notTelemetry]++
	default:
		c.rejected[nothingNew]++
	}
}

// state is worked out once a tick at most, so that no amount of asking slows
// collection. Callers share it, and do not change it.
func (c *collector) state() query.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.receiver.Clock.Now()
	if now.Sub(c.cached.Now).Abs() < pipeline.Tick {
		state := c.cached
		state.Now = now
		return state
	}
	stats := c.receiver.Stats()
	c.cached = query.State{
		Live: true, Now: now, Started: c.started, Config: c.config, SLOs: c.analyzer.Current(),
		Intake: c.intake(stats), Totals: c.front.Totals(), Senders: c.front.Senders(),
		Limits: c.limits(stats), Findings: c.findings(now, stats),
	}
	c.cached.Limits = append(c.cached.Limits, query.Limit{
		Name: "senders", Used: uint64(len(c.cached.Senders)), Max: decode.MaxSenders, Hits: c.rejected[decode.TooManySenders()],
		Effect: "a new sender's reports are rejected", Remedy: "Allow only the nodes' own networks.",
	})
	if c.stopping {
		c.cached.NotReady = "the collector is stopping"
	}
	return c.cached
}

func (c *collector) intake(stats receive.Stats) *query.Intake {
	return intakeOf(c.receiver, stats, c.used, maps.Clone(c.rejected))
}

// intakeOf leaves out the datagrams that still wait, whose fate is not known.
func intakeOf(receiver *receive.Receiver, stats receive.Stats, used uint64, rejected map[string]uint64) *query.Intake {
	in := &query.Intake{
		Received: stats.Received - stats.Queued, Used: used, KernelDrops: stats.KernelDrops,
		Rejected: rejected, Shed: map[string]uint64{},
	}
	for _, addr := range receiver.Addrs() {
		in.Listening = append(in.Listening, addr.String())
	}
	if stats.Refused > 0 {
		in.Rejected[query.NotAllowed] = stats.Refused
	}
	if stats.Shed > 0 {
		in.Shed[overload] = stats.Shed
	}
	return in
}

func (c *collector) limits(stats receive.Stats) []query.Limit {
	limits := append(offline.Limits(c.front.Limits()), query.Limit{
		Name: "bytes waiting to be decoded", Used: uint64(stats.QueueBytes), Max: uint64(stats.QueueLimit), Hits: stats.Shed,
		Effect: "past half of it, datagrams are shed at random",
	})
	if used, most := room.Use(); most > 0 {
		limits = append(limits, query.Limit{
			Name: "bytes of memory in tables", Used: used, Max: most, Hits: c.shortOfMemory,
			Effect: "new connections are kept by service, and then new flows, paths and senders find no room",
			Remedy: "Raise --max-memory, or have the nodes watch less traffic.",
		})
	}
	if sh := c.server.shared; sh != nil {
		limits = append(limits, sh.limits()...)
	} else if folder := c.server.folder; folder != nil {
		b := folder.Backlog()
		limits = append(limits, query.Limit{
			Name: "bytes waiting for the disk", Used: uint64(b.Bytes), Max: uint64(b.MaxBytes), Hits: b.Shed,
			Effect: "the oldest waiting rows are judged, and left out of history",
			Remedy: "Free some space in the data folder, or move it to a faster disk.",
		})
	}
	return append(limits, c.exports.Limits()...)
}

func (c *collector) findings(now model.Time, stats receive.Stats) (all []query.Finding) {
	add := func(harmless bool, remedy, format string, args ...any) {
		all = append(all, query.Finding{Problem: fmt.Sprintf(format, args...), Remedy: remedy, Harmless: harmless})
	}
	if lag := now.Sub(c.nextTick); lag > farBehind && !c.stopping {
		add(false, "Give the collector more cores, or have the nodes send less.", "Verdicts are %s behind.", model.FormatDuration(lag))
	}
	if sh := c.server.shared; sh != nil {
		all = append(all, sh.findings()...)
	}
	if c.badReload != nil {
		add(false, "Mend the file and send SIGHUP again.", "The config was not reloaded, so the old one is in use (%v).", c.badReload)
	}
	if n := c.analyzer.Shed(); n > 0 {
		add(false, "Watch less traffic, or split the senders among more collectors.",
			"%s did not reach the diagnosis, as its tables were full.", model.Plural(n, "row"))
	}
	all = append(all, offline.Findings(c.front.Limits())...)
	if ahead := c.server.clock.Ahead(); ahead > time.Second {
		remedy := "Have the time service slew the clock rather than step it."
		if ahead > receive.Leap {
			remedy = "If the system clock is right now, start the collector again."
		}
		add(false, remedy, "The system clock stepped back, so times are %s ahead of it until the two meet.", model.FormatDuration(ahead))
	}
	if leap := now.Sub(c.server.ageing.now()); c.server.folder != nil && leap > believedJump {
		add(true, "If the clock is wrong, set it and start the collector again.",
			"The clock leapt %s ahead, or the collector was stopped that long. History is not aged by the leap until it has held for a day.", model.FormatDuration(leap))
	}
	if stats.ReadErrors > 0 {
		add(false, "See whether the machine is short of memory.", "%s from the sockets failed.", model.Plural(stats.ReadErrors, "read"))
	}
	if size := c.receiver.SocketBuffer(); size < receive.WantedSocketBuffer && stats.KernelDrops > 0 {
		add(false, fmt.Sprintf("Set net.core.rmem_max to %d, and start the collector again.", receive.WantedSocketBuffer),
			"Each socket has a buffer of only %s.", model.FormatBytes(float64(size)))
	}
	if device, err := c.server.started.XDP, c.receiver.XDPError(); err != nil {
		add(true, "Mend that and start the collector again, or leave out --xdp.", "Sockets take everything, as XDP cannot be used on %s: %v.", device, err)
	} else if device != "" && stats.ByXDP < stats.Received/2 {
		add(true, "Give --xdp the device that reports arrive on. It passes on VLAN-tagged frames and fragments.",
			"Only %d of %s came through XDP on %s.", stats.ByXDP, model.Plural(stats.Received, "datagram"), device)
	}
	if !stats.KernelDropsKnown {
		add(true, "Go by each sender's lost reports.", "This system does not say how many datagrams its kernel drops.")
	}
	return append(all, c.exports.Findings()...)
}
