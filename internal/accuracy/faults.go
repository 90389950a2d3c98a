package accuracy

import (
	"fmt"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/scenario"
)

// Plan is what a case sets out to do to its network.
type Plan string

// The plans. Those from Burst to UnevenECMP make contention.
const (
	Healthy     Plan = "healthy"
	Burst       Plan = "burst"
	NewFlow     Plan = "new-flow"
	Incast      Plan = "incast"
	Ramp        Plan = "ramp"
	Unmonitored Plan = "unmonitored"
	UnevenECMP  Plan = "uneven-ecmp"
	SlowHop     Plan = "slow-hop"
	ACLDrop     Plan = "acl-drop"
	Blackhole   Plan = "blackhole"
	LossyLink   Plan = "lossy-link"
	Loop        Plan = "loop"
	PathChange  Plan = "path-change"
)

// Plans lists every plan.
func Plans() []Plan {
	return []Plan{Healthy, Burst, NewFlow, Incast, Ramp, Unmonitored, UnevenECMP, SlowHop, ACLDrop, Blackhole, LossyLink, Loop, PathChange}
}

// PlanOf returns a seed's plan. Any 20 seeds in a row have the same mix.
func PlanOf(seed uint64) Plan {
	mix := append(Plans(), Healthy, Burst, Incast, SlowHop, Healthy, Blackhole, LossyLink)
	return mix[seed%uint64(len(mix))]
}

// addFault aims a plan at some port on the victim's way.
func (d *draft) addFault(plan Plan, victim *scenario.Flow) {
	ports := slices.DeleteFunc(d.routes.Path(victim, 0), func(p *scenario.Port) bool {
		// What is lost past the last node, no telemetry can see.
		needsLink := plan == Blackhole || plan == LossyLink || plan == Loop || plan == PathChange
		return slices.Contains(d.faulty, p) || needsLink && p.Peer == nil
	})
	if len(ports) == 0 {
		return
	}
	d.Shuffle(len(ports), func(i, j int) { ports[i], ports[j] = ports[j], ports[i] })
	port := ports[0]
	if d.chance(0.5) && plan != UnevenECMP && d.addCalm(port, d.speed*d.between(0.2, 0.4)) {
		d.tag("large-innocent-flow")
	}
	match := fmt.Sprintf(", match: {dst: %s}", victim.To.Address)
	switch plan {
	case Healthy:
	case SlowHop:
		d.fault(scenario.SlowHop, port, ", delay: "+d.time(d.limit*12/10, 4*d.limit).String())
	case ACLDrop:
		d.fault(scenario.ACLDrop, port, pick(d, match, fmt.Sprintf(", match: {proto: tcp, dport: %d}", victim.DstPort)))
	case Blackhole:
		d.fault(scenario.Blackhole, port, pick(d, "", "", match, ", share: 50%"))
	case LossyLink:
		d.fault(scenario.LossyLink, port, fmt.Sprintf(", share: %d%%", pick(d, 2, 3, 5, 10, 20, 30)))
	case Loop:
		d.fault(scenario.Loop, port.Peer, match)
	case PathChange:
		d.changePath(port, victim)
	case UnevenECMP:
		d.skew(victim)
	default:
		for _, port = range ports {
			if d.congest(plan, port) {
				break
			}
		}
	}
	d.faulty = append(d.faulty, port)
}

func (d *draft) fault(kind scenario.FaultKind, at *scenario.Port, keys string) {
	length := d.time(500*time.Millisecond, 2*time.Second)
	d.faults = append(d.faults, fmt.Sprintf("{kind: %s, at: %s, towards: %s, %s%s}", kind, at.Node.Name, at.Towards(), d.period(length), keys))
}

// changePath sends the victim the long way round a ring, or else through a slow node that usually stands idle.
func (d *draft) changePath(port *scenario.Port, victim *scenario.Flow) {
	usual := max(len(d.routes.Path(d.victims[0], 0)), len(d.routes.Path(d.victims[1], 0)))
	if longer := len(d.network.Routes(port).Path(victim, 0)); 2*longer >= 3*usual {
		d.topology = append(d.topology, "latency: "+(d.limit*11/10/time.Duration(longer)).String())
		d.fault(scenario.PathChange, port, "")
		return
	}
	d.topology = append(d.topology,
		fmt.Sprintf("extra_nodes: [{name: backup, latency: %s}]", d.time(d.limit*12/10, 3*d.limit)),
		fmt.Sprintf("links: [{between: [%s, backup], cost: 10}, {between: [backup, %s], cost: 10}]", port.Node.Name, port.Towards()))
	d.fault(scenario.PathChange, port, ", via: backup")
}

// skew loads the victim's first node with more than one uplink can carry, and then puts it all on one.
func (d *draft) skew(victim *scenario.Flow) {
	uplink := d.routes.Path(victim, 0)[0]
	total := d.speed * d.between(1.05, 1.2)
	for _, to := range d.Perm(len(d.network.Hosts))[:6] {
		if host := d.network.Hosts[to]; host.Port.Node != uplink.Node && total > 0 {
			bps := min(total, 0.4*d.speed)
			d.accept(d.flowBetween(victim.From, host, uint16(33000+d.IntN(27000)), max(bps, 0.1e6), d.service()+", connections: 12"), bps)
			total -= bps
		}
	}
	d.fault(scenario.UnevenECMP, uplink, "")
}

// congest adds flows that overfill the port, and no port before it.
func (d *draft) congest(plan Plan, port *scenario.Port) bool {
	overload := d.between(1.15, 1.8)
	length := time.Duration(float64(d.limit)*d.between(1.2, 3)/(overload-1)) + d.time(30*time.Millisecond, 400*time.Millisecond)
	culprits := 1
	switch plan {
	case Incast:
		culprits = 3 + d.IntN(6)
	case Ramp:
		culprits, overload, length = 2+d.IntN(2), d.between(1.15, 1.4), d.time(1500*time.Millisecond, 2400*time.Millisecond)
	}
	extra := (overload*d.speed - d.load[port.Index]) / float64(culprits)
	traffic, load, peak := len(d.traffic), slices.Clone(d.load), slices.Clone(d.peak)
	var to *scenario.Host
	for range culprits {
		c, found := d.culprit(plan, port, to, extra, length)
		if !found {
			d.traffic, d.load, d.peak = d.traffic[:traffic], load, peak
			return false
		}
		if d.accept(c, c.flow.Rate+extra); plan == Incast {
			to = c.flow.To
		}
	}
	return true
}

func (d *draft) culprit(plan Plan, port *scenario.Port, to *scenario.Host, extra float64, length time.Duration) (candidate, bool) {
	for range 30 {
		usual, keys := d.between(0.2e6, 0.04*d.speed), d.service()
		if d.chance(0.3) {
			keys += fmt.Sprintf(", connections: %d, lifetime: %s", 2+d.IntN(4), d.time(50*time.Millisecond, 400*time.Millisecond))
		}
		burst := fmt.Sprintf("%s, rate: %s", d.period(length), rate(usual+extra))
		switch plan {
		case NewFlow:
			usual = 0
		case Ramp:
			burst += ", shape: cosine"
		case Unmonitored:
			keys += ", monitored: false"
		}
		c, found := d.through(port, to, usual, fmt.Sprintf("%s, bursts: [{%s}]", keys, burst))
		if found && c.share[port] > 0.99 && d.reaches(c, port, usual+extra) {
			if c.flow.Lifetime > 0 {
				d.tag("short-connections")
			}
			return c, true
		}
	}
	return candidate{}, false
}

// reaches reports whether the flow can bring that rate as far as the port.
func (d *draft) reaches(c candidate, port *scenario.Port, bps float64) bool {
	path := d.routes.Path(c.flow, 0)
	return !slices.ContainsFunc(path[:slices.Index(path, port)], func(p *scenario.Port) bool { return d.peak[p.Index]+bps > 0.9*d.speed })
}
