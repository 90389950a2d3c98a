package agent

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/config"
)

// portTable keeps the programs attached to the ports, and told about them.
type portTable struct {
	host     *host
	programs *programs
	clsact   bool
	// slots gives each name its counters for as long as the agent runs.
	slots []string
	// installed holds the ports that have the programs, by ifindex.
	installed map[uint32]installed
	// slotOf holds every ifindex that the programs know.
	slotOf map[uint32]uint8
	swept  bool
}

type installed struct {
	queue       config.AgentQueue
	entry, exit uint32
}

// install brings the devices in line with ports, and fills in their slots.
// Unless the list is whole, it takes the programs off no device.
func (t *portTable) install(ports []port, whole bool) error {
	slotOf, now := map[uint32]uint8{}, map[uint32]installed{}
	for i := range ports {
		p := &ports[i]
		state, err := t.prepare(p, ports)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		p.Queue, now[p.Ifindex] = state.entry, state
		for _, ifindex := range []uint32{p.Ifindex, state.entry, state.exit} {
			slotOf[ifindex] = p.Slot
		}
	}
	delete(slotOf, 0)
	for _, p := range ports {
		if _, known := t.installed[p.Ifindex]; !known {
			if err := t.programs.Ports.Put(uint32(p.Slot), &p.AgentPort); err != nil {
				return fmt.Errorf("write the ports: %w", err)
			}
		}
	}
	// A program must find its port before it sees a packet, and until it is gone.
	maps.Copy(t.slotOf, slotOf)
	if err := t.programs.writeSlots(t.slotOf); err != nil {
		return err
	}
	if err := t.attach(ports, now); err != nil {
		return err
	}
	t.installed = now
	if !whole || t.swept && len(slotOf) == len(t.slotOf) {
		return nil
	}
	// What an earlier agent, or an earlier config, put on other devices.
	if _, err := t.host.removeAll(func(ifindex int) bool { _, ours := slotOf[uint32(ifindex)]; return ours }); err != nil {
		return err
	}
	for ifindex := range t.slotOf {
		if _, ours := slotOf[ifindex]; !ours {
			_ = t.programs.PortSlots.Delete(ifindex)
		}
	}
	t.slotOf, t.swept = slotOf, true
	return t.programs.writeSlots(slotOf)
}

// writeSlots tells the programs which port each ifindex belongs to.
func (p *programs) writeSlots(slotOf map[uint32]uint8) error {
	var buckets [256]uint64
	for ifindex, slot := range slotOf {
		if err := p.PortSlots.Put(ifindex, uint32(slot)); err != nil {
			return fmt.Errorf("write the ports: %w", err)
		}
		bucket := &buckets[ifindex%uint32(len(buckets))]
		*bucket = max(*bucket, uint64(ifindex)<<8|uint64(slot))
	}
	return p.PortBuckets.Set(&buckets)
}

// prepare gives a port its slot and its managed queue.
func (t *portTable) prepare(p *port, all []port) (installed, error) {
	slot := slices.Index(t.slots, p.name)
	if slot < 0 && len(t.slots) < config.MaxAgentPorts {
		slot, t.slots = len(t.slots), append(t.slots, p.name)
	} else if slot < 0 {
		slot = slices.IndexFunc(t.slots, func(name string) bool {
			return !slices.ContainsFunc(all, func(p port) bool { return p.name == name })
		})
		t.slots[slot] = p.name
	}
	p.Slot = uint8(slot)
	if p.queue == nil {
		return installed{}, nil
	}
	if old := t.installed[p.Ifindex]; old.queue == *p.queue && t.isUp(old.entry) && t.isUp(old.exit) {
		return old, nil
	}
	q, err := t.host.makeQueue(p.device, p.queue)
	if err != nil {
		return installed{}, err
	}
	return installed{*p.queue, uint32(q.entry.Attrs().Index), uint32(q.exit.Attrs().Index)}, nil
}

func (t *portTable) isUp(index uint32) bool {
	device, err := t.host.nl.LinkByIndex(int(index))
	return err == nil && device.Attrs().RawFlags&unix.IFF_UP != 0
}

// attach goes against the flow of packets, so that none is handed on to a
// program that is not there yet.
func (t *portTable) attach(ports []port, now map[uint32]installed) error {
	for _, p := range ports {
		if exit := now[p.Ifindex].exit; exit != 0 && exit != t.installed[p.Ifindex].exit {
			if err := t.attachQueue(exit); err != nil {
				return fmt.Errorf("attach to the queue of %s: %w", p.name, err)
			}
		}
	}
	for _, p := range ports {
		if err := t.programs.Ports.Put(uint32(p.Slot), &p.AgentPort); err != nil {
			return fmt.Errorf("write the ports: %w", err)
		}
	}
	for _, at := range []hook{egressHook, ingressHook} {
		program := t.programs.out
		if at.parent == ingressHook.parent {
			program = t.programs.in
		}
		for _, p := range ports {
			if _, done := t.installed[p.Ifindex]; !done {
				if err := t.host.attach(p.device, at, program, t.clsact); err != nil {
					return fmt.Errorf("attach to %s: %w", p.name, err)
				}
			}
		}
	}
	return nil
}

func (t *portTable) attachQueue(exit uint32) error {
	program, err := t.programs.queue()
	if err != nil {
		return err
	}
	device, err := t.host.nl.LinkByIndex(int(exit))
	if err != nil {
		return err
	}
	return t.host.attach(device, ingressHook, program, t.clsact)
}
