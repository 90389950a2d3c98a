package accuracy

import (
	"fmt"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/scenario"
)

// tries bounds each search for a flow that fits.
const tries = 400

// candidate is a flow that the case may take.
type candidate struct {
	text string
	flow *scenario.Flow
	// share is the part of its rate that each port on its paths carries.
	share map[*scenario.Port]float64
}

// candidate makes up a flow between random hosts, or to the given one.
func (d *draft) candidate(to *scenario.Host, bps float64, keys string) candidate {
	from := pick(d, d.network.Hosts...)
	for to == nil || to == from {
		from, to = pick(d, d.network.Hosts...), pick(d, d.network.Hosts...)
	}
	return d.flowBetween(from, to, uint16(33000+d.IntN(27000)), bps, keys)
}

func (d *draft) flowBetween(from, to *scenario.Host, sport uint16, bps float64, keys string) candidate {
	c := candidate{share: map[*scenario.Port]float64{}}
	c.text = fmt.Sprintf("{from: %s, to: %s, sport: %d, rate: %s, %s}", from.Name, to.Name, sport, rate(bps), keys)
	f := must(d.network.ParseFlow(c.text))
	c.flow = &f
	connections := f.Connections
	if f.Lifetime > 0 {
		connections *= 16
	}
	for n := range connections {
		for _, p := range d.routes.Path(c.flow, n) {
			c.share[p] += 1 / float64(connections)
		}
	}
	return c
}

// through makes up a flow whose first connection leaves by the port, if it can.
func (d *draft) through(port *scenario.Port, to *scenario.Host, bps float64, keys string) (candidate, bool) {
	for range tries {
		f := scenario.Flow{From: pick(d, d.network.Hosts...), To: to, SrcPort: uint16(33000 + d.IntN(27000))}
		if f.To == nil {
			f.To = pick(d, d.network.Hosts...)
		}
		// Most pairs cannot cross the port, and are cheaper to rule out than to parse.
		if f.From == f.To || port.Host != nil && port.Host != f.To ||
			port.Host == nil && !slices.Contains(d.routes.Next(port.Node, f.To.Port.Node), port) {
			continue
		}
		if c := d.flowBetween(f.From, f.To, f.SrcPort, bps, keys); slices.Contains(d.routes.Path(c.flow, 0), port) {
			return c, true
		}
	}
	return candidate{}, false
}

// accept adds the flow to the case. Peak is the most that it will send.
func (d *draft) accept(c candidate, peak float64) {
	d.traffic = append(d.traffic, c.text)
	for p, share := range c.share {
		d.load[p.Index] += share * c.flow.Rate
		d.peak[p.Index] += share * peak
	}
}

// fits reports whether each port that would carry the flow stays under a share of its speed.
func (d *draft) fits(c candidate, load []float64, bps, most float64) bool {
	for p, share := range c.share {
		if load[p.Index]+share*bps > most*d.speed {
			return false
		}
	}
	return true
}

// service returns keys that give the next flow a service of its own, and a pattern.
func (d *draft) service() string {
	return fmt.Sprintf("proto: %s, dport: %d, pattern: %s, size: %d",
		pick(d, "tcp", "udp"), 5000+len(d.traffic), pick(d, "steady", "poisson"), 1000+d.IntN(500))
}

func (d *draft) connections() string {
	switch d.IntN(4) {
	case 0:
		d.tag("short-connections")
		return fmt.Sprintf(", connections: %d, lifetime: %s", 2+d.IntN(5), d.time(100*time.Millisecond, 800*time.Millisecond))
	case 1:
		return fmt.Sprint(", connections: ", 2+d.IntN(7))
	default:
		return ""
	}
}

// addCalm adds a flow that never changes, through the port if one is given.
func (d *draft) addCalm(port *scenario.Port, bps float64) bool {
	for range 10 {
		keys := d.service() + d.connections()
		c, found := d.candidate(nil, bps, keys), true
		if port != nil {
			c, found = d.through(port, nil, bps, keys)
		}
		if found && d.fits(c, d.load, bps, calmLoad) {
			d.accept(c, bps)
			return true
		}
	}
	return false
}

// addDecoyBurst adds a flow that bursts at the time of the fault, where there is room for it.
func (d *draft) addDecoyBurst() {
	peak := d.speed * d.between(0.3, 0.55)
	keys := fmt.Sprintf("%s, bursts: [{%s, rate: %s}]", d.service(), d.period(d.time(200*time.Millisecond, time.Second)), rate(peak))
	for range 10 {
		if c := d.candidate(nil, 0.3e6, keys); d.fits(c, d.peak, peak, 0.7) {
			d.tag("decoy-burst")
			d.accept(c, peak)
			return
		}
	}
}

func (d *draft) period(length time.Duration) string {
	return fmt.Sprintf("start: %s, end: %s", d.start, d.start+length.Round(time.Millisecond))
}
