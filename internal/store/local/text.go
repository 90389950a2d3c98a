package local

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// Addresses and paths are stored as text, so that SQL can show and test them.
// A path reads "101(1>4) 201(2>)": each node, with the ports in and out where
// known. It ends in "..." if hops are missing.
const (
	noPath      = "-"
	partialMark = "..."
)

func appendAddr(b []byte, k kind, a model.Addr) []byte {
	if id, ok := model.Node(a).ID(); ok && k == nodeKind {
		return strconv.AppendUint(b, id, 10)
	}
	if a == (model.Addr{}) {
		return b
	}
	return a.IP().AppendTo(b)
}

func parseAddr(k kind, text string) (model.Addr, error) {
	if k == nodeKind || text == "" {
		node, err := model.ParseNode(text)
		return model.Addr(node), err
	}
	ip, err := netip.ParseAddr(text)
	return model.AddrOf(ip), err
}

func appendPath(b []byte, p *model.Path) []byte {
	if p == nil {
		return append(b, noPath...)
	}
	for i, step := range p.Steps {
		if i > 0 {
			b = append(b, ' ')
		}
		b = append(appendAddr(b, nodeKind, model.Addr(step.Node)), '(')
		b = append(appendPort(b, step.In), '>')
		b = append(appendPort(b, step.Out), ')')
	}
	if p.Partial {
		b = append(b, partialMark...)
	}
	return b
}

func appendPort(b []byte, port uint32) []byte {
	if port == model.NoPort {
		return b
	}
	return strconv.AppendUint(b, uint64(port), 10)
}

func parsePath(text string) (*model.Path, error) {
	if text == noPath {
		return nil, nil
	}
	text, partial := strings.CutSuffix(text, partialMark)
	var steps []model.Step
	for word := range strings.FieldsSeq(text) {
		name, ports, opened := strings.Cut(word, "(")
		ports, closed := strings.CutSuffix(ports, ")")
		inText, outText, split := strings.Cut(ports, ">")
		node, err := model.ParseNode(name)
		in, inOK := parsePort(inText)
		out, outOK := parsePort(outText)
		if !opened || !closed || !split || err != nil || !inOK || !outOK {
			return nil, fmt.Errorf("%q is not a step of a path", word)
		}
		steps = append(steps, model.Step{Node: node, In: in, Out: out})
	}
	return model.NewPath(steps, partial), nil
}

func parsePort(text string) (uint32, bool) {
	if text == "" {
		return model.NoPort, true
	}
	n, err := strconv.ParseUint(text, 10, 32)
	return uint32(n), err == nil
}

// pathCache parses each path once, however many row groups hold it.
type pathCache map[string]*model.Path

const maxCachedPaths = 1 << 16

func (c pathCache) parse(text []byte) (*model.Path, error) {
	if p, ok := c[string(text)]; ok {
		return p, nil
	}
	p, err := parsePath(string(text))
	if err != nil {
		return nil, err
	}
	if len(c) >= maxCachedPaths {
		clear(c)
	}
	c[string(text)] = p
	return p, nil
}
