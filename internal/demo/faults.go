package demo

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

const (
	faultTime  = 3 * time.Second
	incastTime = 400 * time.Millisecond
	maxSenders = 6
	incastPort = 7000
)

// Fault is something that a visitor can do to the network.
type Fault struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// About is what will truly happen, to hold the diagnosis against.
	About string `json:"about"`

	lasts  time.Duration
	inject func(*sim.Sim) error
}

// faultsOf returns the faults that a scenario has room for. They lie on the
// way of its first flow under an objective, so that each has a victim.
func faultsOf(sc *scenario.Scenario) []Fault {
	victim := victimOf(sc)
	if victim == nil {
		return nil
	}
	routes, key := sc.Routes(), victim.Key(0)
	var way []*scenario.Port
	for at := victim.From.Port.Node; len(way) <= len(sc.Nodes); {
		port := routes.Choose(at, victim.To, scenario.Hash(&key))
		if port == nil {
			return nil
		}
		if way = append(way, port); port.Peer == nil {
			break
		}
		at = port.Peer.Node
	}
	toVictim := model.Match{Dst: netip.PrefixFrom(victim.To.Address, victim.To.Address.BitLen())}
	faults := slices.Concat(burstOf(sc), incastOn(sc, victim))
	add := func(title, about string, f scenario.Fault) {
		f.End = faultTime
		if f.Share == 0 {
			f.Share = 1
		}
		faults = append(faults, Fault{Name: string(f.Kind), Title: title, About: about, lasts: faultTime,
			inject: func(s *sim.Sim) error { return s.Inject(f) }})
	}
	first, last := way[0], way[len(way)-1]
	add("Slow hop", fmt.Sprintf("%s holds packets for 30ms, with no queue", first),
		scenario.Fault{Kind: scenario.SlowHop, Port: first, Delay: 30 * time.Millisecond})
	add("ACL drop", fmt.Sprintf("%s denies traffic to %s, and reports it", last.Node.Name, victim.To.Name),
		scenario.Fault{Kind: scenario.ACLDrop, Port: last, Match: toVictim})
	if len(way) == 1 {
		return faults
	}
	link := way[len(way)-2]
	add("Black hole", fmt.Sprintf("everything from %s vanishes, in silence", link),
		scenario.Fault{Kind: scenario.Blackhole, Port: link})
	add("Lossy link", fmt.Sprintf("the link from %s loses 8%% of packets, in silence", first),
		scenario.Fault{Kind: scenario.LossyLink, Port: first, Share: 0.08})
	add("Loop", fmt.Sprintf("%s sends traffic for %s back to %s", last.Node.Name, victim.To.Name, link.Node.Name),
		scenario.Fault{Kind: scenario.Loop, Port: link.Peer, Match: toVictim})
	if via := detour(routes, first.Node, victim.To); via != nil {
		add("Path change", fmt.Sprintf("%s sends traffic for %s by way of %s", first.Node.Name, victim.To.Name, via.Towards()),
			scenario.Fault{Kind: scenario.PathChange, Port: first, Via: via, Match: toVictim})
	}
	return faults
}

func victimOf(sc *scenario.Scenario) *scenario.Flow {
	for _, o := range sc.Objectives {
		for _, f := range sc.Flows {
			if key := f.Key(0); !f.Unmonitored && f.End == scenario.Forever && o.Match.Matches(&key) {
				return f
			}
		}
	}
	if i := slices.IndexFunc(sc.Flows, func(f *scenario.Flow) bool { return !f.Unmonitored && f.End == scenario.Forever }); i >= 0 {
		return sc.Flows[i]
	}
	return nil
}

// detour returns a way out of a node that the routes do not use and that does not lead straight back.
func detour(routes *scenario.Routes, at *scenario.Node, to *scenario.Host) *scenario.Port {
	goal := to.Port.Node
	for _, p := range at.Ports {
		if p.Peer != nil && !slices.Contains(routes.Next(at, goal), p) && !slices.Contains(routes.Next(p.Peer.Node, goal), p.Peer) {
			return p
		}
	}
	return nil
}

// burstOf plays the scenario's own first bursts again.
func burstOf(sc *scenario.Scenario) []Fault {
	var flows []scenario.Flow
	var lasts time.Duration
	for _, f := range sc.Flows {
		if len(f.Bursts) > 0 && f.Bursts[0].Rate > f.Rate {
			extra, b := *f, f.Bursts[0]
			extra.Period, extra.Rate, extra.Bursts = scenario.Period{End: min(b.End-b.Start, faultTime)}, b.Rate-f.Rate, nil
			flows, lasts = append(flows, extra), max(lasts, extra.End)
		}
	}
	if flows == nil {
		return nil
	}
	about := fmt.Sprintf("%s sends a burst to %s", flows[0].From.Name, flows[0].To.Name)
	if len(flows) > 1 {
		about = fmt.Sprintf("%d flows burst at once", len(flows))
	}
	return []Fault{{Name: "burst", Title: "Burst", About: about, lasts: lasts, inject: adding(flows)}}
}

// incastOn has hosts on other nodes send to the victim's host at once, faster than it can be reached.
func incastOn(sc *scenario.Scenario, victim *scenario.Flow) []Fault {
	var flows []scenario.Flow
	for _, h := range sc.Hosts {
		if h != victim.From && h.Port.Node != victim.To.Port.Node && len(flows) < maxSenders {
			flows = append(flows, scenario.Flow{Period: scenario.Period{End: incastTime}, From: h, To: victim.To, Proto: victim.Proto,
				SrcPort: 50000, DstPort: incastPort, Size: victim.Size, Connections: 4})
		}
	}
	if len(flows) < 2 {
		return nil
	}
	for i := range flows {
		flows[i].Rate = 1.15 * victim.To.Port.Speed / float64(len(flows))
	}
	return []Fault{{Name: "incast", Title: "Incast", lasts: incastTime, inject: adding(flows),
		About: fmt.Sprintf("%d hosts send to %s at once", len(flows), victim.To.Name)}}
}

func adding(flows []scenario.Flow) func(*sim.Sim) error {
	return func(s *sim.Sim) (err error) {
		for _, f := range flows {
			err = errors.Join(err, s.AddFlow(f))
		}
		return err
	}
}
