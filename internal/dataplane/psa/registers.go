package psa

import (
	"errors"
	"fmt"
	"math"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// registers reads a switch by asking it. It implements [register.Reader].
type registers struct {
	link *link
	node *Node
	// err is set once a reading has failed. All readings are then empty, and
	// what the exporter makes of them must not be sent.
	err error
	// uncounted and unmeasured are the packets of flows that found no slot, as sink and as source.
	uncounted, unmeasured uint64
	// otherLimits says that the switch counts late packets by other objectives.
	otherLimits bool
	// readings has each port's last one.
	readings map[uint32]reading
}

type reading struct {
	at      int64
	packets uint64
}

func (r *registers) ask(asks ...ask) (answers []*frame) {
	if r.err == nil {
		answers, r.err = r.link.ask(asks...)
	}
	return answers
}

// check reads the answer to a hello, and fails unless the switch is set up as the config says.
func (r *registers) check(hello *frame) error {
	n, counts := r.node, fields(hello.ask.counts[:])
	uncounted, node, mode, revision := counts.u64(), counts.u32(), counts.u8(), counts.u8()
	r.uncounted, r.unmeasured, r.otherLimits = uncounted, counts.u64(), revision != n.Settings.Revision
	switch {
	case hello.udpPort != n.Settings.UDPPort:
		return fmt.Errorf(`the switch tags with UDP port %d, and the config's "udp_port" is %d: compile the program with -DHOPSIGHT_UDP_PORT=%[2]d`,
			hello.udpPort, n.Settings.UDPPort)
	case mode == 0:
		return errors.New("the switch has no entries: load those of hopsight p4 entries")
	case node != n.Settings.Node:
		return fmt.Errorf("the switch has the entries of %s, and not of %s", n.config.NodeName(identity(node)), n.Name)
	case mode != modes[n.agent.Mode]:
		return fmt.Errorf("the switch's entries are not for the config's mode, %s: load them again", n.agent.Mode)
	}
	return nil
}

// record returns the body of an answer's one record.
func (r *registers) record(answer *frame, want uint8) fields {
	kind, body, err := nextRecord((*fields)(&answer.letter))
	if err == nil && kind != want {
		err = fmt.Errorf("it has a record of the kind %d, and not %d", kind, want)
	}
	r.reject(err)
	if err != nil {
		return nil
	}
	return body
}

func (r *registers) reject(err error) {
	if err != nil {
		r.link.reject(err)
		r.err = fmt.Errorf("an answer from the switch was rejected: %w", err)
	}
}

func (r *registers) ReadSource(flow *pathwise.Flow, into *register.Source) bool {
	answers := r.ask(ask{kind: askSource, key: pathwise.Key{Flow: *flow}})
	if answers == nil || !answers[0].ask.found {
		return false
	}
	c := fields(answers[0].ask.counts[:])
	*into = register.Source{
		Born: c.time(), Last: c.time(), Packets: c.u64(), Bytes: c.u64(), Untagged: c.u64(), UntaggedBytes: c.u64(),
		Generation: answers[0].ask.key.Generation,
	}
	return true
}

func (r *registers) ReadSink(key *pathwise.Key, into *register.Sink) bool {
	answers := r.ask(ask{kind: askSink, key: *key})
	if answers == nil || len(answers[0].letter) == 0 {
		return false
	}
	if body := r.record(answers[0], recordSink); body != nil {
		body.arrival()
		r.reject(body.sink(into))
	}
	return r.err == nil
}

// DeleteSource and DeleteSink have nothing to do: the switch frees a slot that has been idle as long.
func (r *registers) DeleteSource(*pathwise.Flow) {}
func (r *registers) DeleteSink(*pathwise.Key)    {}

func (r *registers) ReadPorts(into []register.Port) []register.Port {
	asks := []ask{{kind: askHello}}
	for _, p := range r.node.Ports {
		asks = append(asks, ask{kind: askPort, port: uint16(p.ID)})
	}
	answers := r.ask(asks...)
	if answers == nil {
		return into
	}
	r.err = r.check(answers[0])
	for i, p := range r.node.Ports {
		in, out := fields(answers[1+i].ask.counts[:]), r.record(answers[1+i], recordPort)
		if out == nil {
			break
		}
		out.take(3)
		port := register.Port{
			ID: p.ID, Speed: p.Speed, Packets: out.u64(), Bytes: out.u64(), DelaySum: out.u64(), Contended: out.u64(), Drops: out.u64(),
			DelayMax: out.u32(), Sent: [2]uint32{out.u32(), out.u32()}, Received: [2]uint32{in.u32(), in.u32()}, Colour: uint8(in.u32() & 1),
		}
		port.Timed, port.QueueMax = port.Packets, r.queueOf(&port, answers[1+i].now)
		into = append(into, port)
	}
	return into
}

// queueOf estimates a port's longest queue since it was last read, which PSA does
// not give: the packets that leave, at the rate they did, during the longest wait.
func (r *registers) queueOf(p *register.Port, now int64) uint32 {
	last, known := r.readings[p.ID]
	if r.readings == nil {
		r.readings = map[uint32]reading{}
	}
	if r.readings[p.ID] = (reading{now, p.Packets}); !known || now <= last.at || p.Packets < last.packets {
		return 0
	}
	return uint32(min(float64(p.Packets-last.packets)*float64(p.DelayMax)/float64(now-last.at), math.MaxUint32))
}

func (r *registers) Unmeasured() uint64 { return r.unmeasured }

// Uncounted includes lost letters. One may have been the only word of a flow's
// arrival, and the collector must not take the silence that follows for loss.
func (r *registers) Uncounted() uint64 {
	if r.node.agent.Mode != config.PathwiseMode {
		return r.uncounted // a lost report shows by its sequence number
	}
	return r.uncounted + r.link.lost.Load()
}
