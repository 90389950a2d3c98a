package agent

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// timedRig has real qdiscs to read and a route to look up, and the real clock.
func timedRig(b *testing.B, node, mode string) *rig {
	r := newRig(b, node, "reports_per_s: 10000000, max_hops: 14, mode: "+mode+",", loadOptions{})
	r.timed = true
	for i := range r.ports {
		r.ports[i].BacklogSource = uint8(kernel.AgentBacklogSourceBACKLOG_QDISC)
		r.must(r.ns.Shape(r.ports[i].name, 1e9, 1e6))
	}
	r.must(r.ns.Forward(), r.ns.AddAddress("port1peer", netip.MustParsePrefix("10.3.0.2/16")))
	r.write()
	return r
}

// leaseLane gives a frame's lane a lease of its own, as a flow in full swing has.
func (r *rig) leaseLane(frame []byte) {
	r.policy.trialRate = trialRate
	r.write()
	r.pass(frame, entering)
	var lane uint64
	var lease kernel.AgentLease
	renew(&lease, &kernel.AgentSentTrial{Length: math.MaxUint16}, math.MaxInt64)
	r.must(r.Paces.NextKey(nil, &lane))
	r.must(r.Leases.Put(lane, &lease))
}

// alternate returns a program that gives a frame to small while it has its
// first size, and otherwise to big. So one packet can go in and out of the
// domain again and again within one call, on warm caches, as under load.
func alternate(b *testing.B, size int, small, big *ebpf.Program) *ebpf.Program {
	table, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 2})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { table.Close() })
	if err := errors.Join(table.Put(uint32(0), small), table.Put(uint32(1), big)); err != nil {
		b.Fatal(err)
	}
	return program(b,
		asm.LoadMem(asm.R4, asm.R1, 0, asm.Word), asm.Mov.Imm(asm.R3, 0), asm.JEq.Imm(asm.R4, int32(size), "call"), asm.Mov.Imm(asm.R3, 1),
		asm.LoadMapPtr(asm.R2, table.FD()).WithSymbol("call"), asm.FnTailCall.Call())
}

// undo returns a program that takes out a tag and puts back the frame's IPv4 header.
func undo(b *testing.B, frame []byte) *ebpf.Program {
	body := asm.Instructions{
		asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Imm(asm.R2, -pathwise.Overhead), asm.Mov.Imm(asm.R3, 0), asm.Mov.Imm(asm.R4, 0), asm.FnSkbAdjustRoom.Call(),
	}
	for i := range int16(3) {
		body = append(body, asm.StoreImm(asm.RFP, -12+4*i, int64(int32(binary.NativeEndian.Uint32(frame[ethernet+4*i:]))), asm.Word))
	}
	return program(b, append(body, asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R2, ethernet), asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, -12), asm.Mov.Imm(asm.R4, 12), asm.Mov.Imm(asm.R5, 0), asm.FnSkbStoreBytes.Call())...)
}

func program(b *testing.B, body ...asm.Instruction) *ebpf.Program {
	p, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, License: "Dual BSD/GPL", Instructions: append(body, asm.Mov.Imm(asm.R0, 0), asm.Return())})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { p.Close() })
	return p
}

// BenchmarkRoles gives the kernel's time for a node's ingress and egress
// programs together on a 1,042-byte UDP frame: the median over many calls,
// less that of an empty program. The source's figure includes undoing its
// work, which the sink's therefore leaves out; their sum is measured directly.
func BenchmarkRoles(b *testing.B) {
	for _, mode := range []string{"pathwise", "int-md", "postcards"} {
		b.Run(mode, func(b *testing.B) {
			source, transit, sink := timedRig(b, "1", mode), timedRig(b, "2", mode), timedRig(b, "3", mode)
			frame, empty := makeFrame(rand.New(rand.NewPCG(1, 1)), false, packet.ProtoUDP, 443, 1008), program(b)
			if mode != "postcards" {
				source.leaseLane(frame)
			}
			inAndOut := alternate(b, len(frame), source.out, sink.in)
			sourceAlone := alternate(b, len(frame), source.out, undo(b, frame))
			var rings []*ring
			for _, r := range []*rig{source, transit, sink} {
				reports, err := openRing(r.PacketReports)
				r.must(err)
				defer reports.Close()
				rings = append(rings, reports, r.ring)
			}
			// The rigs number their devices alike, so the sink's namespace serves for all.
			cost := func(p *ebpf.Program, frame []byte, in, out int, repeat uint32) (result []byte, each time.Duration) {
				way := trip{in: in, out: out, repeat: repeat}
				sink.must(sink.ns.Do(func() error {
					var nothing time.Duration
					var errEmpty, err error
					_, _, nothing, errEmpty = sink.testRun(empty, frame, make([]byte, 2048), way)
					for range 3 {
						result, _, each, err = sink.testRun(p, frame, make([]byte, 2048), way)
					}
					each -= nothing
					return errors.Join(errEmpty, err)
				}))
				return result, each
			}
			samples := map[string][]time.Duration{}
			add := func(name string, d time.Duration) { samples[name] = append(samples[name], d) }
			const many = 1000
			hops := map[string]uint32{"pathwise": pathwise.MaxHops - 3, "int-md": 12, "postcards": many}[mode]
			for b.Loop() {
				_, sourceIn := cost(source.in, frame, edgePort, 0, many)
				_, sinkOut := cost(sink.out, frame, corePort, edgePort, many)
				tagged, _ := cost(source.out, frame, edgePort, corePort, 1)
				_, transitIn := cost(transit.in, tagged, corePort, 0, many)
				_, transitOut := cost(transit.out, tagged, corePort, otherCorePort, hops)
				add("transit", transitIn+transitOut)
				if mode != "postcards" {
					_, half := cost(inAndOut, frame, edgePort, corePort, many)
					add("source+sink", sourceIn+2*half+sinkOut)
					_, halfSource := cost(sourceAlone, frame, edgePort, corePort, many)
					add("source", sourceIn+2*halfSource)
					add("sink", 2*(half-halfSource)+sinkOut)
				}
				for _, ring := range rings {
					ring.drain(func([]byte) {})
				}
			}
			if s := sink.stats(); s.ReportsSkipped+s.Uncounted > 0 || (s.Stripped == 0) != (mode == "postcards") {
				b.Fatalf("the programs did not do their work: %+v", s)
			}
			b.ReportMetric(0, "ns/op")
			for name, times := range samples {
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2]), name+"-ns/packet")
			}
		})
	}
}
