package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf/asm"

	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

// maxFaults bounds the faults that are on at once.
const maxFaults = 256

// faults makes a network go wrong, and mends it. It is safe for concurrent use.
type faults struct {
	*network
	progress, warn func(string)

	mu     sync.Mutex
	on     []*fault
	routes *scenario.Routes
	// queues has the way into each port's queue, which to the agent is inside the node.
	queues []device
	lines  map[lineKey]*delayLine
}

// fault is one that is on.
type fault struct {
	*scenario.Fault
	// table holds a detour's routes, and is also the mark of its packets.
	table int
	undo  []func() error
	// picked counts the packets that it has chosen, each time that they pass.
	picked counter
}

// A delay line outlives its fault, to give up the packets that it still holds.
type lineKey struct {
	before device
	delay  time.Duration
}

func describe(f *scenario.Fault) string { return fmt.Sprintf("%s at %s", f.Kind, f.Port) }

// prepare adds what is always there: the latency of nodes and links. The agents must have made their queues.
func (fs *faults) prepare() error {
	fs.routes, fs.lines = fs.scenario.Routes(), map[lineKey]*delayLine{}
	for _, p := range fs.scenario.Ports {
		port := fs.ports[p.Index]
		queue, err := fs.queueOf(p)
		if err != nil {
			return err
		}
		fs.queues = append(fs.queues, queue)
		if p.Node.Latency >= leastDelay {
			if err := fs.hold(new(fault), p, p.Node.Latency, latencyFilter, nil); err != nil {
				return err
			}
		}
		if p.Delay >= leastDelay {
			line, err := fs.line(p, port, p.Delay, acrossLink(port))
			if err == nil {
				_, err = port.attach(egress, linkFilter, line.entry())
			}
			if err != nil {
				return err
			}
		}
	}
	if share := fs.scenario.Telemetry.ReportsLost; share > 0 {
		for _, d := range fs.management {
			if _, err := d.attach(egress, lossFilter, packets(model.Match{Dst: only(collectorAddress.Addr())}, share), verdict(stolen)); err != nil {
				return err
			}
		}
	}
	return nil
}

// queueOf returns the way into a port's queue. That of a P4 switch has none.
func (fs *faults) queueOf(p *scenario.Port) (device, error) {
	if fs.switches[p.Node] != nil {
		return device{}, nil
	}
	port := fs.ports[p.Index]
	queue, err := deviceOf(port.ns, agent.QueueEntry(port.link()))
	if err != nil {
		return queue, err
	}
	return queue, queue.addHooks()
}

func (fs *faults) close() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.on {
		fs.warnIfUnfelt(f)
		_ = f.picked.Close()
	}
	for _, line := range fs.lines {
		line.close()
	}
}

// play begins and ends the faults on time, until ctx ends.
func (fs *faults) play(ctx context.Context, specs []*scenario.Fault, c *clock, hold bool) error {
	type change struct {
		at   time.Duration
		spec *scenario.Fault
		do   func(*scenario.Fault) error
	}
	var changes []change
	for _, spec := range specs {
		changes = append(changes, change{spec.Start, spec, fs.begin})
		if spec.End != scenario.Forever && !hold {
			changes = append(changes, change{spec.End, spec, fs.end})
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(a.at, b.at) })
	for _, change := range changes {
		if !c.sleepUntil(ctx, change.at) {
			break
		}
		if err := change.do(change.spec); err != nil {
			return err
		}
	}
	return nil
}

func (fs *faults) list() (specs []*scenario.Fault) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.on {
		specs = append(specs, f.Fault)
	}
	return specs
}

func (fs *faults) begin(spec *scenario.Fault) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if len(fs.on) >= maxFaults {
		return fmt.Errorf("%d faults are on already", maxFaults)
	}
	picked, err := newCounter()
	if err != nil {
		return err
	}
	f := &fault{Fault: spec, table: firstDetourTable, picked: picked, undo: []func() error{picked.Close}}
	for slices.ContainsFunc(fs.on, func(other *fault) bool { return other.table == f.table }) {
		f.table++
	}
	fs.on = append(fs.on, f)
	if err := fs.apply(f); err != nil {
		return fmt.Errorf("begin the %s: %w", describe(spec), errors.Join(err, fs.mend(f)))
	}
	fs.progress("Fault on: " + describe(spec))
	return nil
}

// end does nothing to a fault that is not on.
func (fs *faults) end(spec *scenario.Fault) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	i := slices.IndexFunc(fs.on, func(f *fault) bool { return f.Fault == spec })
	if i < 0 {
		return nil
	}
	fs.warnIfUnfelt(fs.on[i])
	if err := fs.mend(fs.on[i]); err != nil {
		return fmt.Errorf("end the %s: %w", describe(spec), err)
	}
	fs.progress("Fault off: " + describe(spec))
	return nil
}

// warnIfUnfelt keeps a fault that no traffic met from passing for one that the diagnosis missed.
func (fs *faults) warnIfUnfelt(f *fault) {
	if !f.takesLinkDown() && !fs.isRule(f) && f.picked.read() == 0 {
		fs.warn(fmt.Sprintf("no packet met the %s; the kernel spreads connections over equal routes in its own way, so more of them may help", describe(f.Fault)))
	}
}

func (fs *faults) mend(f *fault) (err error) {
	fs.on = slices.DeleteFunc(fs.on, func(other *fault) bool { return other == f })
	for _, undo := range slices.Backward(f.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

func (fs *faults) apply(f *fault) error {
	port, picked := fs.ports[f.Port.Index], append(connections(f.Match, f.Share, f.Port.Index), f.picked.add()...)
	switch s := fs.switches[f.Port.Node]; {
	case s != nil && f.Kind == scenario.SlowHop:
		return cannotHold(f.Port.Node)
	case fs.isRule(f):
		obey := func() error { return s.obey(fs.on, fs.routes) }
		f.undo = append(f.undo, obey)
		return obey()
	case f.Kind == scenario.Blackhole:
		return f.attach(port, egress, lossFilter, picked, verdict(stolen))
	case f.Kind == scenario.LossyLink:
		return f.attach(port, egress, lossFilter, packets(f.Match, f.Share), f.picked.add(), verdict(stolen))
	case f.Kind == scenario.ACLDrop:
		return f.attach(fs.queues[f.Port.Index], egress, firstFilter, picked, verdict(shot))
	case f.Kind == scenario.SlowHop:
		return fs.hold(f, f.Port, f.Delay+f.Port.Node.Latency, slowHopFilter, picked)
	case f.takesLinkDown():
		f.undo = append(f.undo, fs.reroute)
		return fs.reroute()
	default:
		return fs.detour(f, picked)
	}
}

// isRule reports whether a fault is an entry in a P4 switch's policy.
func (fs *faults) isRule(f *fault) bool {
	return fs.switches[f.Port.Node] != nil && (f.Kind == scenario.ACLDrop || f.isDetour())
}

func (f *fault) attach(d device, hook uint32, priority uint16, parts ...asm.Instructions) error {
	undo, err := d.attach(hook, priority, parts...)
	if err == nil {
		f.undo = append(f.undo, undo)
	}
	return err
}

// hold delays the picked packets before a port's queue.
func (fs *faults) hold(f *fault, p *scenario.Port, delay time.Duration, priority uint16, picked asm.Instructions) error {
	queue := fs.queues[p.Index]
	line, err := fs.line(p, queue, delay, intoQueue(queue))
	if err != nil {
		return err
	}
	return f.attach(queue, egress, priority, notYetDelayed, picked, line.entry())
}

func (fs *faults) line(p *scenario.Port, before device, delay time.Duration, onward asm.Instructions) (*delayLine, error) {
	key := lineKey{before, delay}
	if line := fs.lines[key]; line != nil {
		return line, nil
	}
	if len(fs.lines) >= 2*len(fs.ports)+maxFaults {
		return nil, errors.New("this lab has had too many different delays: start it again")
	}
	line, err := newDelayLine(before, delay, portMAC(p), onward)
	if err == nil {
		fs.lines[key] = line
	}
	return line, err
}
