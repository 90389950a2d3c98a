package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
)

// portedProtos are TCP, UDP, DCCP, SCTP and UDP-Lite.
var portedProtos = []uint8{6, 17, 33, 132, 136}

// ReadMatch reads a selection of flows, and refuses one that no flow can meet.
func ReadMatch(m *model.Match) strict.Reader {
	return func(v strict.Value) error {
		err := v.Map(strict.Fields{
			"src": strict.Prefix(&m.Src),
			"dst": strict.Prefix(&m.Dst),
			"proto": strict.Parsed(&m.Proto, func(text string) (*uint8, error) {
				proto, err := model.ParseProto(text)
				return &proto, err
			}),
			"sport": strict.Parsed(&m.SrcPort, ParsePortRange),
			"dport": strict.Parsed(&m.DstPort, ParsePortRange),
		})
		switch {
		case err != nil:
			return err
		case m.Src.IsValid() && m.Dst.IsValid() && m.Src.Addr().Is4() != m.Dst.Addr().Is4():
			return v.Errorf("src and dst mix IPv4 and IPv6, so no flow can match")
		case m.Proto != nil && (m.SrcPort != nil || m.DstPort != nil) && !slices.Contains(portedProtos, *m.Proto):
			return v.Errorf("proto %s has no ports, so no flow can match", model.ProtoName(*m.Proto))
		}
		return nil
	}
}

// ParsePortRange reads "443" or "8000-8099".
func ParsePortRange(text string) (*model.PortRange, error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	low, errLow := strconv.ParseUint(strings.TrimSpace(first), 10, 16)
	high, errHigh := strconv.ParseUint(strings.TrimSpace(last), 10, 16)
	if errLow != nil || errHigh != nil || low > high {
		return nil, fmt.Errorf("%q is neither a port up to 65535 nor a rising range such as 8000-8099", text)
	}
	return &model.PortRange{Low: uint16(low), High: uint16(high)}, nil
}

type matchText struct {
	Src     string `yaml:"src,omitempty"`
	Dst     string `yaml:"dst,omitempty"`
	Proto   string `yaml:"proto,omitempty"`
	SrcPort any    `yaml:"sport,omitempty"`
	DstPort any    `yaml:"dport,omitempty"`
}

func matchAsText(m model.Match) matchText {
	t := matchText{Src: prefixText(m.Src), Dst: prefixText(m.Dst), SrcPort: portsText(m.SrcPort), DstPort: portsText(m.DstPort)}
	if m.Proto != nil {
		t.Proto = model.ProtoName(*m.Proto)
	}
	return t
}

func portsText(r *model.PortRange) any {
	switch {
	case r == nil:
		return nil
	case r.Low == r.High:
		return r.Low
	}
	return fmt.Sprintf("%d-%d", r.Low, r.High)
}
