package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
)

// FaultKind is a way in which the network goes wrong. Contention is not one:
// it comes of the traffic.
type FaultKind string

// The kinds of fault.
const (
	// SlowHop holds packets for Delay before they join the port's queue.
	SlowHop FaultKind = "slow-hop"
	// ACLDrop denies a Share of the connections at the port, and the node says so.
	ACLDrop FaultKind = "acl-drop"
	// Blackhole loses a Share of the connections behind the port, in silence.
	Blackhole FaultKind = "blackhole"
	// LossyLink loses a Share of the packets behind the port, in silence.
	LossyLink FaultKind = "lossy-link"
	// Loop sends packets that came in by the port back out of it.
	Loop FaultKind = "loop"
	// PathChange moves the port's traffic to Via, or else takes its link out of the routes.
	PathChange FaultKind = "path-change"
	// UnevenECMP gives the port a Share of the connections that its equals would have had.
	UnevenECMP FaultKind = "uneven-ecmp"
)

// Fault is one thing wrong at one port for a period.
type Fault struct {
	Period
	Kind FaultKind
	Port *Port
	// Match selects the flows that it touches.
	Match model.Match
	Share float64
	Delay time.Duration
	Via   *Port
}

func (s *Scenario) readFaults(v strict.Value) error {
	return v.List(func(v strict.Value) error {
		f := new(Fault)
		if err := s.readFault(v, f); err != nil {
			return err
		}
		s.Faults = append(s.Faults, f)
		return s.checkStart(v, f.Start)
	})
}

func (s *Scenario) readFault(v strict.Value, f *Fault) error {
	var at *Node
	var towards, via string
	err := readPeriod(v, &f.Period, strict.Fields{
		"kind": strict.OneOf(&f.Kind, SlowHop, ACLDrop, Blackhole, LossyLink, Loop, PathChange, UnevenECMP),
		"at":   named(&at, "node", s.nodes), "towards": strict.Text(&towards), "via": strict.Text(&via),
		"match": config.ReadMatch(&f.Match), "share": strict.Positive(&f.Share, strict.Share), "delay": strict.Positive(&f.Delay, readTime),
	}, "kind", "at", "towards")
	if err != nil {
		return err
	}
	if f.Port, err = at.Port(towards); err == nil && via != "" {
		f.Via, err = at.Port(via)
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return v.Errorf("%v", err)
	}
	f.Share = cmp.Or(f.Share, 1)
	return nil
}

func (f *Fault) check() error {
	routing := f.Kind == Loop || f.Kind == PathChange || f.Kind == UnevenECMP
	switch {
	case f.Kind == SlowHop && f.Delay == 0:
		return errors.New(`a slow-hop fault needs a "delay"`)
	case f.Kind != SlowHop && f.Delay != 0:
		return errors.New(`only a slow-hop fault has a "delay"`)
	case f.Kind == LossyLink && f.Share == 0:
		return errors.New(`a lossy-link fault needs the "share" of packets that it loses`)
	case f.Kind != PathChange && f.Via != nil:
		return errors.New(`only a path-change fault has a "via"`)
	case routing && f.Port.Peer == nil:
		return fmt.Errorf("a %s fault is towards a node, and %s is a host", f.Kind, f.Port.Towards())
	case f.Via != nil && (f.Via.Peer == nil || f.Via == f.Port):
		return fmt.Errorf(`"via" must be a node other than %s`, f.Port.Towards())
	case f.Kind == PathChange && f.Via == nil && (f.Share != 0 || f.Match != model.Match{}):
		return errors.New(`a path-change fault with no "via" moves all traffic, so it has no "share" or "match"`)
	}
	return nil
}
