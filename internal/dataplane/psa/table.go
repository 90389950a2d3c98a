package psa

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"net"
	"net/netip"

	"github.com/hopsight/hopsight/internal/model"
)

// Setup is all that a switch is to be told.
type Setup struct {
	// Tables are in an order that is safe to write them in. One may come twice, to be empty in between.
	Tables []Table `json:"tables"`
	Clone  Clone   `json:"clone"`
	Queues []Queue `json:"queues"`
}

// Clone is the session that sends to the exporter.
type Clone struct {
	Session uint16 `json:"session"`
	Port    uint16 `json:"port"`
}

// Queue bounds one port's queue. A rate of 0 is no bound.
type Queue struct {
	Port      uint16 `json:"port"`
	PerSecond uint64 `json:"packets_per_s"`
	Packets   uint32 `json:"packets"`
}

// Table is the whole contents of one table.
type Table struct {
	Name    string  `json:"name"`
	Default *Action `json:"default,omitempty"`
	Entries []Entry `json:"entries,omitempty"`
}

// Entry is one row of a table.
type Entry struct {
	Match  []Key  `json:"match"`
	Action Action `json:"action"`
	// Rank orders entries that can overlap, from 1, which wins. It is 0 in other tables.
	Rank int `json:"rank,omitempty"`
}

// Action is an action's name, and its parameters in order.
type Action struct {
	Name   string  `json:"name"`
	Params []Value `json:"params,omitempty"`
}

// Key matches one field. It is exact unless it has a Prefix, a Mask or a High.
type Key struct {
	Value  Value `json:"value"`
	Prefix *int  `json:"prefix,omitempty"`
	Mask   Value `json:"mask,omitempty"`
	// High ends the range that Value begins.
	High Value `json:"high,omitempty"`
}

// Value is a big-endian number in as many bytes as its field needs.
type Value []byte

func (v Value) String() string { return "0x" + hex.EncodeToString(v) }

// MarshalText gives the value in hexadecimal.
func (v Value) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

var be = binary.BigEndian

func u16(n uint16) Value { return be.AppendUint16(nil, n) }
func u32(n uint32) Value { return be.AppendUint32(nil, n) }

func bit(set bool) Value {
	if set {
		return Value{1}
	}
	return Value{0}
}

func call(name string, params ...Value) Action { return Action{name, params} }

// when matches a field of a ternary table exactly, or not at all.
func when(applies bool, v, mask Value) Key {
	if !applies {
		return Key{Value: make(Value, len(v)), Mask: make(Value, len(v))}
	}
	return Key{Value: v, Mask: mask}
}

func whenPort(port *uint16) Key {
	if port == nil {
		return when(false, u16(0), nil)
	}
	return when(true, u16(*port), bytes.Repeat([]byte{0xff}, 2))
}

// mapped returns a prefix as the program holds addresses, with IPv4 inside IPv6.
func mapped(p netip.Prefix) (address Value, bits int) {
	wide := p.Masked().Addr().As16()
	return wide[:], p.Bits() + 128 - p.Addr().BitLen()
}

// destination is the key of the tables that look up where a packet is going.
func destination(p netip.Prefix) []Key {
	address, bits := mapped(p)
	return []Key{{Value: bit(p.Addr().Is6())}, {Value: address, Prefix: &bits}}
}

// flowKey is HOPSIGHT_FLOW_KEY.
func flowKey(m model.Match) []Key {
	network := func(p netip.Prefix) Key {
		if !p.IsValid() {
			return when(false, make(Value, 16), nil)
		}
		address, bits := mapped(p)
		return Key{Value: address, Mask: Value(net.CIDRMask(bits, 128))}
	}
	ports := func(r *model.PortRange) Key {
		if r == nil {
			r = &model.PortRange{High: math.MaxUint16}
		}
		return Key{Value: u16(r.Low), High: u16(r.High)}
	}
	proto := Value{0}
	if m.Proto != nil {
		proto[0] = *m.Proto
	}
	return []Key{
		when(m.Src.IsValid() || m.Dst.IsValid(), bit(m.Src.Addr().Is6() || m.Dst.Addr().Is6()), bit(true)),
		network(m.Src), network(m.Dst), when(m.Proto != nil, proto, Value{0xff}),
		when(m.SrcPort != nil || m.DstPort != nil, bit(true), bit(true)), ports(m.SrcPort), ports(m.DstPort),
	}
}
