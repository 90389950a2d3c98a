package config

import (
	"cmp"
	"fmt"
	"math/bits"
	"strconv"

	"github.com/hopsight/hopsight/internal/config/strict"
)

// MaxMirrorSample is the sparsest sampling.
const MaxMirrorSample = 1 << 20

// Mirrors is the "mirrors" section: which packets the nodes copy. Agents follow
// it, and the collector reads the copies by it. A zero field takes its default
// from [Mirrors.WithDefaults].
type Mirrors struct {
	// Sample is the n in "one packet in n".
	Sample uint32
	// DebugBit is the one bit of the DSCP that asks for a packet to be traced, or 0 for none.
	DebugBit uint8
	// NoConnections leaves SYN, FIN and RST to the sampling, and NoProtocols
	// does so with BGP and RoCE NACKs, and copies no pause frames.
	NoConnections, NoProtocols bool
	// Truncate is how many bytes of a frame a copy keeps.
	Truncate uint16
	// Rate bounds one node's copies, per second.
	Rate uint32
	// MarkedSession is the ERSPAN session whose copies are traced in full.
	MarkedSession uint16
}

// WithDefaults returns the section with a value in every field that has a default.
func (m Mirrors) WithDefaults() Mirrors {
	m.Sample = cmp.Or(m.Sample, 1)
	m.Truncate = cmp.Or(m.Truncate, 192)
	m.Rate = cmp.Or(m.Rate, 100000)
	m.MarkedSession = cmp.Or(m.MarkedSession, 1023)
	return m
}

func (m *Mirrors) read(v strict.Value) error {
	connections, protocols := true, true
	err := v.Map(strict.Fields{
		"sample":         strict.Int(&m.Sample, 1, MaxMirrorSample),
		"debug_bit":      strict.Parsed(&m.DebugBit, parseDebugBit),
		"connections":    strict.Bool(&connections),
		"protocols":      strict.Bool(&protocols),
		"truncate":       strict.Int(&m.Truncate, 64, 1400),
		"rate":           strict.Int(&m.Rate, 1, 100_000_000),
		"marked_session": strict.Int(&m.MarkedSession, 2, 1023),
	})
	m.NoConnections, m.NoProtocols = !connections, !protocols
	return err
}

func parseDebugBit(text string) (uint8, error) {
	n, err := strconv.ParseUint(text, 0, 6)
	if err != nil || bits.OnesCount64(n) != 1 {
		return 0, fmt.Errorf("%q is not the value of one DSCP bit: use 1, 2, 4, 8, 16 or 32", text)
	}
	return uint8(n), nil
}

// mirrorsText is a [Mirrors] in the shape of its file.
type mirrorsText struct {
	Sample        uint32 `yaml:"sample,omitempty"`
	DebugBit      uint8  `yaml:"debug_bit,omitempty"`
	Connections   *bool  `yaml:"connections,omitempty"`
	Protocols     *bool  `yaml:"protocols,omitempty"`
	Truncate      uint16 `yaml:"truncate,omitempty"`
	Rate          uint32 `yaml:"rate,omitempty"`
	MarkedSession uint16 `yaml:"marked_session,omitempty"`
}

func (m *Mirrors) text() mirrorsText {
	t := mirrorsText{Sample: m.Sample, DebugBit: m.DebugBit, Truncate: m.Truncate, Rate: m.Rate, MarkedSession: m.MarkedSession}
	if m.NoConnections {
		t.Connections = new(false)
	}
	if m.NoProtocols {
		t.Protocols = new(false)
	}
	return t
}
