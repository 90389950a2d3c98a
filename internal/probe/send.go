package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/order"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

const (
	defaultRate = 200
	defaultWait = time.Second
	pollPeriod  = 200 * time.Millisecond
)

// run sends the batches, and returns what became of each one's probes. summary
// stands for them among the steps, or is "" to list each.
func (p *Prober) run(ctx context.Context, summary string, batches ...batch) (*outcome, error) {
	rate, total := cmp.Or(p.Rate, defaultRate), 0
	for _, b := range batches {
		if err := cmp.Or(p.Check(), CheckFlow(b.flow), p.checkRoute(b)); err != nil {
			return nil, err
		}
		if total += b.count; summary == "" {
			p.steps = append(p.steps, p.describe(b))
		}
	}
	if summary != "" {
		p.steps = append(p.steps, summary)
	}
	if p.sent+total > MaxTotal {
		return nil, fmt.Errorf("that makes %d probes, and one command sends at most %d: lower --count", p.sent+total, MaxTotal)
	}
	if p.DryRun {
		return nil, errDryRun
	}
	id, err := p.Collector.OpenRun(ctx)
	if err != nil {
		return nil, err
	}
	for _, b := range batches {
		most, err := p.greetRoute(ctx, b.route)
		if err != nil {
			return nil, err
		}
		rate = min(rate, most)
	}
	var owners []int
	for round := 0; len(owners) < total; round++ { // in turns, so that a moment's trouble falls on all alike
		for i, b := range batches {
			if round < b.count {
				owners = append(owners, i)
			}
		}
	}
	if err := p.send(ctx, id, batches, owners, rate); err != nil {
		return nil, err
	}
	copies, err := p.gather(ctx, id)
	if err != nil {
		return nil, err
	}
	return p.sort(batches, owners, copies), nil
}

// checkRoute makes sure that a copy will hold the stamp, however the probe is wrapped.
func (p *Prober) checkRoute(b batch) error {
	if len(b.route) > stamp.MaxRoute {
		return fmt.Errorf("a route has at most %d nodes", stamp.MaxRoute)
	}
	const greLen = 4
	need := len(stamp.Probe(b.flow, 0, 0, stamp.Stamp{}))
	most := need
	for i := len(b.route) - 1; i >= 0; i-- {
		n := b.route[i]
		if i > 0 && n.Address.Is4() != b.route[i-1].Address.Is4() {
			return errors.New("the nodes of a route must all have IPv4 addresses, or all IPv6")
		}
		header := (&packet.IP{Src: model.AddrOf(n.Address)}).Len()
		switch {
		case p.agentOf(n.ID) != nil:
			need = header + packet.UDPLen + stamp.Len
		case p.Tunnel == GRE:
			need += header + greLen
		default:
			need += header
		}
		most = max(most, need)
	}
	if kept := int(p.Config.Mirrors.WithDefaults().Truncate); packet.EthernetLen+most > kept {
		return fmt.Errorf(`copies are cut at %d bytes, and these probes need %d to be known again: raise "truncate" under "mirrors"`, kept, packet.EthernetLen+most)
	}
	return nil
}

// greetRoute returns the highest rate that all the route's agents take.
func (p *Prober) greetRoute(ctx context.Context, route []*config.Node) (rate int, err error) {
	rate = config.MaxProbeRate
	for _, n := range route {
		entry := p.agentOf(n.ID)
		if entry == nil {
			continue
		}
		if err := p.agents.loadKey(p.Config); err != nil {
			return 0, err
		}
		a := p.agents.known[entry.ID]
		if a == nil {
			if a, err = p.agents.greet(ctx, p.Config, entry.ID, n); err != nil {
				return 0, err
			}
			p.agents.known[entry.ID] = a
		}
		if !a.Probes {
			return 0, fmt.Errorf(`the agent on %s does not accept probes: add them to "accept" under "probes"`, p.name(n.ID))
		}
		rate = min(rate, max(int(a.Rate), 1))
	}
	return rate, nil
}

func (p *Prober) dscp() uint8 { return p.DSCP | p.Config.Mirrors.DebugBit }

// wrap returns what to send to the first node of a batch's route, and its IP protocol.
func (p *Prober) wrap(b batch, s stamp.Stamp) (payload []byte, proto uint8) {
	ip := stamp.Probe(b.flow, p.dscp(), b.size, s)
	for i := len(b.route) - 1; ; i-- {
		s.Wraps++
		payload, proto = p.wrapFor(b.route[i], ip, s)
		if i == 0 {
			return payload, proto
		}
		h := packet.IP{
			Src: model.AddrOf(b.route[i-1].Address), Dst: model.AddrOf(b.route[i].Address), Proto: proto, DSCP: p.dscp(), TTL: stamp.TTL, ID: s.Index,
		}
		if proto == packet.ProtoUDP {
			port := p.Config.Probes.WithDefaults().Port
			payload = append(packet.AppendUDP(nil, port, port, len(payload)), payload...)
			packet.SetTransportChecksum(&h, payload)
		}
		ip = append(packet.AppendIP(nil, &h, len(payload)), payload...)
	}
}

func (p *Prober) wrapFor(n *config.Node, ip []byte, s stamp.Stamp) (payload []byte, proto uint8) {
	if entry := p.agentOf(n.ID); entry != nil {
		a := p.agents.known[entry.ID]
		o := a.order(order.Inject, ip)
		o.Stamp = s
		return o.Seal(a.key), packet.ProtoUDP
	}
	etherType, proto := uint16(packet.EtherIPv4), uint8(packet.ProtoIPv4)
	if ip[0]>>4 == 6 {
		etherType, proto = packet.EtherIPv6, packet.ProtoIPv6
	}
	if p.Tunnel == GRE {
		return append(packet.AppendGRE(nil, &packet.GRE{Type: etherType}), ip...), packet.ProtoGRE
	}
	return ip, proto
}

// send never makes up for lost time, so the rate holds over any stretch.
func (p *Prober) send(ctx context.Context, run uint64, batches []batch, owners []int, rate int) error {
	sockets := map[int]net.Conn{}
	ticker := time.NewTicker(time.Second / time.Duration(rate))
	defer ticker.Stop()
	for index, owner := range owners {
		first := batches[owner].route[0]
		payload, proto := p.wrap(batches[owner], stamp.Stamp{Run: run, Index: uint16(index)})
		socket := sockets[owner]
		if entry := p.agentOf(first.ID); entry != nil {
			socket = p.agents.known[entry.ID].socket
		} else if socket == nil {
			var err error
			if socket, err = dialTunnel(first.Address, proto, p.dscp()); err != nil {
				return err
			}
			defer func() { _ = socket.Close() }() // nothing waits in it
			sockets[owner] = socket
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if _, err := socket.Write(payload); err != nil {
			return fmt.Errorf("send a probe to %s: %w", p.name(first.ID), err)
		}
		p.sent++
	}
	return nil
}

func dialTunnel(to netip.Addr, proto, dscp uint8) (net.Conn, error) {
	socket, err := net.DialIP(fmt.Sprint("ip:", proto), nil, &net.IPAddr{IP: to.AsSlice(), Zone: to.Zone()})
	if errors.Is(err, os.ErrPermission) {
		return nil, errors.New("sending a probe to a switch needs root or CAP_NET_RAW")
	} else if err != nil {
		return nil, err
	}
	// Without the debug bit outside too, only the first switch's own copy is missed.
	if to.Is4() {
		_ = ipv4.NewConn(socket).SetTOS(int(dscp) << 2)
	} else {
		_ = ipv6.NewConn(socket).SetTrafficClass(int(dscp) << 2)
	}
	return socket, nil
}

// gather reads copies until none has come for a while. It counts polls and not
// time, since time in which this machine or the collector stood still shows nothing.
func (p *Prober) gather(ctx context.Context, run uint64) (copies []model.ProbeCopy, err error) {
	for quiet := time.Duration(0); quiet < cmp.Or(p.Wait, defaultWait); {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pollPeriod):
		}
		more, err := p.Collector.Copies(ctx, run, len(copies))
		switch {
		case err != nil:
			return nil, err
		case more.Full:
			return nil, errors.New("the probes made more copies than the collector keeps: lower --count")
		case len(more.Copies) > 0:
			copies, quiet = append(copies, more.Copies...), 0
		default:
			quiet += pollPeriod
		}
	}
	return copies, nil
}
