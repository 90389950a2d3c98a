package lineproto

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/influxdata/line-protocol/v2/lineprotocol"

	"github.com/hopsight/hopsight/internal/model"
)

// The fields that are read. Those of a path and those of a hop share places.
const (
	origts, hopDelay = 0, 0
	dstts, linkDelay = 1, 1
	delay            = 2

	// wholePath is the hop of an end-to-end point.
	wholePath = -1
	maxHops   = 64
)

var (
	pathFields = map[string]int{"origts": origts, "dstts": dstts, "delay": delay}
	hopFields  = map[string]int{"hop_delay": hopDelay, "link_delay": linkDelay}
)

// point is one line. An export may give each field of a point a line of its own.
type point struct {
	time   model.Time
	values [3]int64
	flow   uint32
	hop    int8
	has    uint8
}

func (p *point) value(field int) (int64, bool) { return p.values[field], p.has&(1<<field) != 0 }

// fault is a reason to reject a line, with what is particular to that line kept apart.
type fault struct {
	reason string
	detail error
}

func (f *fault) Error() string { return fmt.Sprintf("%s: %v", f.reason, f.detail) }

func malformed(err error) *fault {
	if e, ok := errors.AsType[*lineprotocol.DecodeError](err); ok {
		err = e.Err // its line number is always 1
	}
	return &fault{"not line protocol", err}
}

// parse reads a line of int_telemetry.
func parse(line []byte) (p point, flow model.Flow, bad *fault) {
	// Their tools put a space after some commas. No value here has one of its own.
	for bytes.Contains(line, []byte(", ")) {
		line = bytes.ReplaceAll(line, []byte(", "), []byte(","))
	}
	d := lineprotocol.NewDecoderWithBytes(line)
	d.Next()
	if _, err := d.Measurement(); err != nil {
		return p, flow, malformed(err)
	}
	if flow, p.hop, bad = readTags(d); bad != nil {
		return p, flow, bad
	}
	if bad = p.readFields(d); bad != nil {
		return p, flow, bad
	}
	text, err := d.TimeBytes()
	if err != nil {
		return p, flow, malformed(err)
	}
	stamp, err := strconv.ParseInt(string(text), 10, 63)
	if len(text) == 0 && p.hop == wholePath {
		stamp, err = p.values[dstts], nil // the sink's clock will do
	}
	if err != nil || stamp <= 0 {
		return p, flow, &fault{"no usable time", fmt.Errorf("%q is not a count of nanoseconds", text)}
	}
	p.time = model.Time(stamp)
	return p, flow, nil
}

func readTags(d *lineprotocol.Decoder) (flow model.Flow, hop int8, bad *fault) {
	var src, dst netip.Addr
	var sport, dport, proto, index uint64
	for hop = wholePath; ; {
		key, value, err := d.NextTag()
		if err != nil {
			return flow, hop, malformed(err)
		} else if key == nil {
			break
		}
		switch text := string(value); string(key) {
		case "srcip":
			src, err = netip.ParseAddr(text)
		case "dstip":
			dst, err = netip.ParseAddr(text)
		case "srcp", "scrp": // the second is their Python collector's spelling
			sport, err = strconv.ParseUint(text, 10, 16)
		case "dstp":
			dport, err = strconv.ParseUint(text, 10, 16)
		case "protocol":
			var n uint8
			n, err = model.ParseProto(text)
			proto = uint64(n)
		case "hop_index":
			index, err = strconv.ParseUint(text, 10, 6)
			hop = int8(index)
		}
		if err != nil {
			return flow, hop, &fault{"bad " + string(key), fmt.Errorf("%.60q", value)}
		}
	}
	if !src.IsValid() || !dst.IsValid() {
		return flow, hop, &fault{"no addresses", errors.New("srcip or dstip is missing")}
	}
	flow = model.Flow{Src: model.AddrOf(src), Dst: model.AddrOf(dst), SrcPort: uint16(sport), DstPort: uint16(dport), Proto: uint8(proto)}
	switch {
	case sport+dport > 0:
		flow.Kind = model.PortFlow
	case proto > 0:
		flow.Kind = model.ProtoFlow
	default:
		flow.Kind = model.HostFlow
	}
	return flow, hop, nil
}

func (p *point) readFields(d *lineprotocol.Decoder) *fault {
	fields := hopFields
	if p.hop == wholePath {
		fields = pathFields
	}
	for {
		key, kind, text, err := d.NextFieldBytes()
		if err != nil {
			return malformed(err)
		} else if key == nil {
			return nil
		}
		if field, wanted := fields[string(key)]; wanted {
			n, ok := wholeNumber(string(text))
			if !ok || kind == lineprotocol.String {
				return &fault{"bad " + string(key), fmt.Errorf("%.60q is not a number of nanoseconds", text)}
			}
			p.values[field], p.has = n, p.has|1<<field
		}
	}
}

// wholeNumber keeps every digit of a float field, which a float64 would not.
// Its bound leaves room to subtract two.
func wholeNumber(text string) (int64, bool) {
	const most = 4e18
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, n > -most && n < most
	}
	f, err := strconv.ParseFloat(text, 64)
	return int64(f), err == nil && f > -most && f < most
}
