package agent

import (
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// These lie over the programs' structures, which have the registers' layouts.
type (
	sourceValue struct {
		register.Source
		Woken uint64
	}
	sinkValue struct {
		register.Sink
		Lock, Started uint32
	}
	arrivedMessage struct {
		Kind   uint32
		Key    kernel.AgentSinkKey
		Now    int64
		Events uint64
		Before register.Sink
	}
)

// registers shows the programs' maps to the exporter. It implements [register.Reader].
type registers struct {
	programs *programs
	ports    []port
	drops    [config.MaxAgentPorts]uint64 // by slot
	round    uint32
	perCPU   []kernel.AgentPortCounts
	source   sourceValue
	sink     sinkValue
}

func kernelFlow(f *pathwise.Flow) kernel.AgentFlow {
	return kernel.AgentFlow{
		Src: wordsOf(f.Src), Dst: wordsOf(f.Dst), Sport: f.SrcPort, Dport: f.DstPort, Proto: f.Proto, HasPorts: flag(f.HasPorts()),
	}
}

func wireFlow(f *kernel.AgentFlow) pathwise.Flow {
	return pathwise.Flow{Src: bytesOf(&f.Src), Dst: bytesOf(&f.Dst), SrcPort: f.Sport, DstPort: f.Dport, Proto: f.Proto}
}

func kernelKey(k *pathwise.Key) *kernel.AgentSinkKey {
	return &kernel.AgentSinkKey{Flow: kernelFlow(&k.Flow), Source: k.Source, Generation: k.Generation}
}

func (r *registers) ReadSource(flow *pathwise.Flow, into *register.Source) bool {
	key := kernelFlow(flow)
	if r.programs.Sources.Lookup(&key, unsafe.Pointer(&r.source)) != nil {
		return false
	}
	*into = r.source.Source
	return true
}

func (r *registers) ReadSink(key *pathwise.Key, into *register.Sink) bool {
	if r.programs.Deliveries.LookupWithFlags(kernelKey(key), unsafe.Pointer(&r.sink), ebpf.LookupLock) != nil || r.sink.Started == 0 {
		return false
	}
	*into = r.sink.Sink
	return true
}

func (r *registers) DeleteSource(flow *pathwise.Flow) {
	_ = r.programs.Sources.Delete(kernelFlow(flow))
}

func (r *registers) DeleteSink(key *pathwise.Key) { _ = r.programs.Deliveries.Delete(kernelKey(key)) }

func (r *registers) ReadPorts(into []register.Port) []register.Port {
	ended := r.round
	r.round++
	_ = r.programs.PeakRound.Set(r.round)
	var colours [config.MaxAgentPorts]uint8
	_ = r.programs.LastColour.Get(&colours)
	if r.perCPU == nil {
		r.perCPU = make([]kernel.AgentPortCounts, ebpf.MustPossibleCPU())
	}
	for _, p := range r.ports {
		if r.programs.PortCounts.Lookup(uint32(p.Slot), r.perCPU) != nil {
			continue
		}
		sum := register.Port{ID: uint32(p.Id), Speed: p.Speed, Drops: r.drops[p.Slot], Colour: colours[p.Slot], BeforeQueue: flag(p.queue == nil)}
		for i := range r.perCPU {
			addCounts(&sum, &r.perCPU[i], ended)
		}
		into = append(into, sum)
	}
	return into
}

func addCounts(sum *register.Port, c *kernel.AgentPortCounts, round uint32) {
	sum.Packets += c.Packets
	sum.Bytes += c.Bytes
	sum.DelaySum += c.DelaySum
	sum.Timed += c.Timed
	sum.Contended += c.Contended
	for colour := range c.Sent {
		sum.Sent[colour] += c.Sent[colour]
		sum.Received[colour] += c.Received[colour]
	}
	if peak := c.Peaks[round&1]; peak.Round == round {
		sum.DelayMax, sum.QueueMax = max(sum.DelayMax, peak.Delay), max(sum.QueueMax, peak.Queue)
	}
}

func (r *registers) Uncounted() uint64 { return r.programs.counter(kernel.AgentCounterCOUNT_UNCOUNTED) }

func (r *registers) Unmeasured() uint64 {
	return r.programs.counter(kernel.AgentCounterCOUNT_TABLE_FULL)
}

func (p *programs) counter(which kernel.AgentCounter) (total uint64) {
	var perCPU []uint64
	_ = p.Counters.Lookup(uint32(which), &perCPU)
	for _, n := range perCPU {
		total += n
	}
	return total
}

func (p *programs) stats() Stats {
	n := p.counter
	return Stats{
		Tagged: n(kernel.AgentCounterCOUNT_TAGGED), Stripped: n(kernel.AgentCounterCOUNT_STRIPPED),
		Stray: n(kernel.AgentCounterCOUNT_STRAY), Forged: n(kernel.AgentCounterCOUNT_FORGED),
		Uncounted: n(kernel.AgentCounterCOUNT_UNCOUNTED), WakeupsLost: n(kernel.AgentCounterCOUNT_WAKEUPS_LOST),
		TrialsSent: n(kernel.AgentCounterCOUNT_TRIALS_SENT), TrialsReceived: n(kernel.AgentCounterCOUNT_TRIALS_RECEIVED),
		ReportsSkipped: n(kernel.AgentCounterCOUNT_REPORTS_SKIPPED),
		Untagged: Untagged{
			Unacknowledged: n(kernel.AgentCounterCOUNT_UNACKNOWLEDGED), TooBig: n(kernel.AgentCounterCOUNT_TOO_BIG),
			GSO: n(kernel.AgentCounterCOUNT_GSO), Fragment: n(kernel.AgentCounterCOUNT_FRAGMENT),
			Options: n(kernel.AgentCounterCOUNT_OPTIONS), LowTTL: n(kernel.AgentCounterCOUNT_LOW_TTL),
			TableFull: n(kernel.AgentCounterCOUNT_TABLE_FULL), NoMemory: n(kernel.AgentCounterCOUNT_NO_MEMORY),
		},
	}
}

// ring is a ring buffer that is polled.
type ring struct {
	*ringbuf.Reader
	record ringbuf.Record
}

func openRing(m *ebpf.Map) (*ring, error) {
	reader, err := ringbuf.NewReader(m)
	if err != nil {
		return nil, err
	}
	reader.SetDeadline(time.Unix(1, 0))
	return &ring{Reader: reader}, nil
}

// drain reads what the ring holds now, so a flood cannot keep it reading.
func (r *ring) drain(handle func(record []byte)) {
	const recordHeader = 8
	for left, retried := r.AvailableBytes(), false; left > 0; {
		if r.ReadInto(&r.record) != nil {
			// The deadline's error may be left over from the last call.
			if retried {
				return
			}
			retried = true
			continue
		}
		left -= recordHeader + (len(r.record.RawSample)+7)&^7
		handle(r.record.RawSample)
	}
}

// deliverMessage passes one of the programs' messages to a listener.
func deliverMessage(record []byte, to register.Listener) {
	switch kernel.AgentMessage(*view[uint32](record)) {
	case kernel.AgentMessageMESSAGE_SENDING:
		m := view[kernel.AgentSending](record)
		flow := wireFlow((*kernel.AgentFlow)(&m.Flow))
		to.Sending(int64(m.Now), &flow)
	case kernel.AgentMessageMESSAGE_ARRIVED:
		m := view[arrivedMessage](record)
		key := pathwise.Key{Flow: wireFlow(&m.Key.Flow), Source: m.Key.Source, Generation: m.Key.Generation}
		to.Arrived(m.Now, &key, &m.Before, register.Events(m.Events))
	case kernel.AgentMessageMESSAGE_STEPPED:
		m := view[kernel.AgentStepped](record)
		to.Stepped(int64(m.Now), &pathwise.Step{Path: m.Path, In: m.In, Out: m.Out, Source: m.Source, Hops: m.Hops})
	}
}
