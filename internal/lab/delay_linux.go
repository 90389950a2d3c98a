package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const (
	// maxHeld bounds the packets in one delay line. Further ones are lost.
	maxHeld = 1 << 14
	// delayed is the priority of a packet that has been through a node's delay line. A veth clears it.
	delayed   = 0x1ab
	srcMAC    = 6
	maxFrame  = scenario.MaxSize + tagRoom
	stackSlot = -8
)

// delayLine holds packets for a fixed time, behind a tap device. Not every
// kernel has netem, and netem cannot tell flows apart behind their tags.
//
// The agent times a wait by a packet's mark and tc_index, which do not pass
// through a tap. They make the trip in place of its source address.
type delayLine struct {
	device
	tap *os.File
}

type heldFrame struct {
	due  time.Time
	data []byte
}

// newDelayLine returns a line whose packets get their source address back and then run onward.
func newDelayLine(near device, delay time.Duration, source packet.MAC, onward asm.Instructions) (*delayLine, error) {
	l := &delayLine{}
	tap := &netlink.Tuntap{LinkAttrs: netlink.NewLinkAttrs(), Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
	tap.Name = "delay%d"
	if err := near.ns.Do(func() error { return near.ns.Netlink.LinkAdd(tap) }); err != nil {
		return nil, fmt.Errorf("add a tap device to delay packets in %s: %w", near.ns.Name, err)
	}
	l.tap = tap.Fds[0]
	var err error
	if l.device, err = deviceOf(near.ns, tap.Name); err == nil {
		err = l.addHooks()
	}
	if err == nil {
		_, err = l.attach(ingress, firstFilter, restore(source), onward)
		err = errors.Join(err, l.ns.SetMTU(l.name, maxFrame), l.ns.Netlink.LinkSetTxQLen(l.link(), maxHeld), l.ns.Up(l.name))
	}
	if err != nil {
		return nil, errors.Join(err, l.tap.Close())
	}
	held := make(chan heldFrame, maxHeld)
	go l.take(held, delay)
	go l.release(held)
	return l, nil
}

func (l *delayLine) take(held chan<- heldFrame, delay time.Duration) {
	defer close(held)
	for b := make([]byte, maxFrame); ; {
		n, err := l.tap.Read(b)
		if err != nil {
			return
		}
		select {
		case held <- heldFrame{time.Now().Add(delay), slices.Clone(b[:n])}:
		default:
		}
	}
}

func (l *delayLine) release(held <-chan heldFrame) {
	for f := range held {
		time.Sleep(time.Until(f.due))
		if _, err := l.tap.Write(f.data); errors.Is(err, os.ErrClosed) {
			return
		}
	}
}

// close removes the device, and loses what the line still holds.
func (l *delayLine) close() { _ = l.tap.Close() }

// entry sends a packet into the line.
func (l *delayLine) entry() asm.Instructions {
	return slices.Concat(asm.Instructions{
		asm.LoadMem(asm.R0, asm.R6, skbMark, asm.Word), asm.StoreMem(asm.RFP, stackSlot, asm.R0, asm.Word),
		asm.LoadMem(asm.R0, asm.R6, skbIndex, asm.Word), asm.StoreMem(asm.RFP, stackSlot+4, asm.R0, asm.Half),
	}, copySource(asm.FnSkbStoreBytes), redirect(asm.FnRedirect, l.device))
}

func restore(source packet.MAC) asm.Instructions {
	return slices.Concat(copySource(asm.FnSkbLoadBytes), asm.Instructions{
		asm.LoadMem(asm.R0, asm.RFP, stackSlot, asm.Word), asm.StoreMem(asm.R6, skbMark, asm.R0, asm.Word),
		asm.LoadMem(asm.R0, asm.RFP, stackSlot+4, asm.Half), asm.StoreMem(asm.R6, skbIndex, asm.R0, asm.Word),
		asm.StoreImm(asm.RFP, stackSlot, int64(int32(binary.NativeEndian.Uint32(source[:]))), asm.Word),
		asm.StoreImm(asm.RFP, stackSlot+4, int64(binary.NativeEndian.Uint16(source[4:])), asm.Half),
	}, copySource(asm.FnSkbStoreBytes))
}

// copySource copies between the packet's source address and the stack.
func copySource(helper asm.BuiltinFunc) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R2, srcMAC), asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, stackSlot),
		asm.Mov.Imm(asm.R4, int32(len(packet.MAC{}))), asm.Mov.Imm(asm.R5, 0), helper.Call(),
	}
}

func redirect(helper asm.BuiltinFunc, to device) asm.Instructions {
	return asm.Instructions{asm.Mov.Imm(asm.R1, int32(to.index)), asm.Mov.Imm(asm.R2, 0), helper.Call(), asm.Return()}
}

// notYetDelayed passes a packet that comes to a queue for the second time.
var notYetDelayed = asm.Instructions{asm.LoadMem(asm.R0, asm.R6, skbPriority, asm.Word), asm.JEq.Imm(asm.R0, delayed, "pass")}

// intoQueue takes a packet back to the queue that it was kept from.
func intoQueue(queue device) asm.Instructions {
	return append(asm.Instructions{asm.Mov.Imm(asm.R0, delayed), asm.StoreMem(asm.R6, skbPriority, asm.R0, asm.Word)}, redirect(asm.FnRedirect, queue)...)
}

// acrossLink hands a packet to the far end of a port's link, past the agent that has already seen it leave.
func acrossLink(port device) asm.Instructions {
	return append(asm.Instructions{
		asm.Mov.Imm(asm.R0, 0), asm.StoreMem(asm.R6, skbMark, asm.R0, asm.Word), asm.StoreMem(asm.R6, skbIndex, asm.R0, asm.Word),
		asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R2, unix.PACKET_HOST), asm.FnSkbChangeType.Call(),
	}, redirect(asm.FnRedirectPeer, port)...)
}
