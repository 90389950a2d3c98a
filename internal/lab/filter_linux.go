package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// Faults are small tc programs, put together here: a firewall rule could not
// see a flow's ports behind its telemetry header, nor lose a packet in silence.
// In all of them R6 is the packet, and the label "pass" lets it go on.

// The hooks of a device.
const (
	ingress = netlink.HANDLE_MIN_INGRESS
	egress  = netlink.HANDLE_MIN_EGRESS
)

// Filters run in the order of their priorities. These come after the agent's
// at each hook, as its tcx programs are before all filters and its own filters
// have priorities 1 and 0xfff0.
const (
	firstFilter = 10 + iota
	slowHopFilter
	latencyFilter
	lossFilter = 0xfff8
	linkFilter = 0xfff9
)

// Offsets in struct __sk_buff.
const (
	skbLen      = 0
	skbMark     = 8
	skbPriority = 32
	skbIndex    = 44
)

// What a tc program returns.
const (
	passOn = -1
	// shot is a drop that the kernel traces, and stolen one that it does not.
	shot   = 2
	stolen = 4
)

func verdict(v int32) asm.Instructions { return asm.Instructions{asm.Mov.Imm(asm.R0, v), asm.Return()} }

// addHooks lets a device take filters. It must come before traffic does, as
// the kernel stops the device and empties its queue to add them.
func (d device) addHooks() error {
	err := d.ns.Netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: d.index, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT,
	}})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add a clsact qdisc to %s in %s: %w", d.name, d.ns.Name, err)
	}
	return nil
}

// attach adds a filter made of the parts, and returns how to take it off.
func (d device) attach(hook uint32, priority uint16, parts ...asm.Instructions) (undo func() error, err error) {
	code := slices.Concat(append([]asm.Instructions{{asm.Mov.Reg(asm.R6, asm.R1)}}, parts...)...)
	// The verifier refuses code that nothing reaches.
	if slices.ContainsFunc(code, func(i asm.Instruction) bool { return i.Reference() == "pass" }) {
		code = append(code, asm.Mov.Imm(asm.R0, passOn).WithSymbol("pass"), asm.Return())
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "lab", Type: ebpf.SchedCLS, Instructions: code, License: "Dual BSD/GPL"})
	if err != nil {
		return nil, fmt.Errorf("load a tc program: %w", err)
	}
	defer program.Close()
	nl := d.ns.Netlink
	filter := &netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: d.index, Parent: hook, Handle: 1, Priority: priority, Protocol: unix.ETH_P_ALL},
		Fd:          program.FD(), Name: "lab", DirectAction: true,
	}
	for err = nl.FilterAdd(filter); errors.Is(err, unix.EEXIST); err = nl.FilterAdd(filter) {
		filter.Handle++
	}
	if err != nil {
		return nil, fmt.Errorf("add a filter to %s in %s: %w", d.name, d.ns.Name, err)
	}
	return func() error {
		return nl.FilterDel(&netlink.GenericFilter{FilterAttrs: filter.FilterAttrs, FilterType: "bpf"})
	}, nil
}

// matching passes all but the IPv4 packets that m selects, tagged or not, and
// leaves a hash of the connection in R7.
func matching(m model.Match) asm.Instructions {
	const etherType, proto, src, dst = 12, ethernetLen + 9, ethernetLen + 12, ethernetLen + 16
	const dport, tagWords, tagProto, tagFixed = 2, 9, 11, 12
	mix := asm.Instructions{asm.Xor.Reg32(asm.R7, asm.R0), asm.Mul.Imm32(asm.R7, 0x2545f491)}
	return slices.Concat(asm.Instructions{
		asm.LoadAbs(etherType, asm.Half), asm.JNE.Imm(asm.R0, unix.ETH_P_IP, "pass"),
		asm.Mov.Imm(asm.R7, 0), asm.LoadAbs(src, asm.Word),
	}, mix, within(m.Src), asm.Instructions{asm.LoadAbs(dst, asm.Word)}, mix, within(m.Dst), asm.Instructions{
		// R8 is where the transport header is, and R9 its protocol.
		asm.LoadAbs(ethernetLen, asm.Byte), asm.And.Imm(asm.R0, 0xf), asm.LSh.Imm(asm.R0, 2),
		asm.Mov.Imm(asm.R8, ethernetLen), asm.Add.Reg(asm.R8, asm.R0),
		asm.LoadAbs(proto, asm.Byte), asm.Mov.Reg(asm.R9, asm.R0), asm.JNE.Imm(asm.R9, protoUDP, "untagged"),
		asm.LoadInd(asm.R0, asm.R8, dport, asm.Half), asm.JNE.Imm(asm.R0, pathwise.DefaultPort, "untagged"),
		asm.LoadInd(asm.R0, asm.R8, tagProto, asm.Byte), asm.Mov.Reg(asm.R9, asm.R0),
		asm.LoadInd(asm.R0, asm.R8, tagWords, asm.Byte), asm.LSh.Imm(asm.R0, 2), asm.Add.Reg(asm.R8, asm.R0), asm.Add.Imm(asm.R8, tagFixed),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("untagged"),
	}, ofProto(m), asm.Instructions{
		asm.JEq.Imm(asm.R9, protoTCP, "ports"), asm.JNE.Imm(asm.R9, protoUDP, portless(m)),
		asm.LoadInd(asm.R0, asm.R8, 0, asm.Word).WithSymbol("ports"),
	}, among(m.SrcPort, 16), among(m.DstPort, 0), asm.Instructions{mix[0].WithSymbol("hash"), mix[1]})
}

// within tests the address in R0.
func within(p netip.Prefix) asm.Instructions {
	switch {
	case !p.IsValid():
		return nil
	case !p.Addr().Is4():
		return asm.Instructions{asm.JGE.Imm32(asm.R0, 0, "pass")}
	}
	network := binary.BigEndian.Uint32(p.Masked().Addr().AsSlice())
	return asm.Instructions{asm.And.Imm32(asm.R0, int32(uint32(math.MaxUint32)<<(32-p.Bits()))), asm.JNE.Imm32(asm.R0, int32(network), "pass")}
}

func ofProto(m model.Match) asm.Instructions {
	if m.Proto == nil {
		return nil
	}
	return asm.Instructions{asm.JNE.Imm(asm.R9, int32(*m.Proto), "pass")}
}

// portless is where a packet with no ports goes.
func portless(m model.Match) string {
	if m.SrcPort != nil || m.DstPort != nil {
		return "pass"
	}
	return "hash"
}

// among tests one of the two ports in R0.
func among(r *model.PortRange, shift int32) asm.Instructions {
	if r == nil {
		return nil
	}
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, asm.R0), asm.RSh.Imm(asm.R1, shift), asm.And.Imm(asm.R1, 0xffff),
		asm.JLT.Imm(asm.R1, int32(r.Low), "pass"), asm.JGT.Imm(asm.R1, int32(r.High), "pass"),
	}
}

// connections passes all but a share of the connections that m selects. Each salt picks others.
func connections(m model.Match, share float64, salt int) asm.Instructions {
	stir := asm.Instructions{asm.Mov.Reg32(asm.R0, asm.R7), asm.RSh.Imm32(asm.R0, 15), asm.Xor.Reg32(asm.R7, asm.R0), asm.Mul.Imm32(asm.R7, 0x735a2d97)}
	return slices.Concat(matching(m), asm.Instructions{asm.Add.Imm32(asm.R7, int32(salt))}, stir, stir, under(asm.R7, share))
}

// packets passes all but a random share of the packets that m selects.
func packets(m model.Match, share float64) asm.Instructions {
	return slices.Concat(matching(m), asm.Instructions{asm.FnGetPrandomU32.Call()}, under(asm.R0, share))
}

func under(random asm.Register, share float64) asm.Instructions {
	return asm.Instructions{asm.RSh.Imm32(random, 2), asm.JGE.Imm32(random, int32(share*(1<<30)), "pass")}
}

func setMark(mark int) asm.Instructions {
	return asm.Instructions{asm.Mov.Imm(asm.R0, int32(mark)), asm.StoreMem(asm.R6, skbMark, asm.R0, asm.Word), asm.Ja.Label("pass")}
}

// withTrailer passes all but the packets that end in the trailer.
var withTrailer = asm.Instructions{
	asm.LoadMem(asm.R7, asm.R6, skbLen, asm.Word), asm.Sub.Imm(asm.R7, 4),
	asm.LoadInd(asm.R0, asm.R7, 0, asm.Word), asm.JNE.Imm(asm.R0, trailer, "pass"),
}

// counter counts the packets that get as far as its part of a filter.
type counter struct{ *ebpf.Map }

func newCounter() (counter, error) {
	m, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	if err != nil {
		return counter{}, fmt.Errorf("make an eBPF map: %w", err)
	}
	return counter{m}, nil
}

func (c counter) add() asm.Instructions {
	return asm.Instructions{asm.LoadMapValue(asm.R1, c.FD(), 0), asm.Mov.Imm(asm.R0, 1), asm.StoreXAdd(asm.R1, asm.R0, asm.DWord)}
}

func (c counter) read() (n uint64) {
	_ = c.Lookup(uint32(0), &n) // an array has every key
	return n
}
