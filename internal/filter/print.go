package filter

import (
	"fmt"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// String writes the filter so that [Parse] reads it back with no
// configuration. Its parentheses show how the filter was understood.
func (e *Expr) String() string {
	if e == nil {
		return ""
	}
	side := [...]string{Either: "", Src: "src ", Dst: "dst "}[e.Side]
	switch e.Op {
	case And:
		return e.joined(" and ")
	case Or:
		return e.joined(" or ")
	case Not:
		return "not " + e.joined("")
	case Net:
		if e.Net.IsSingleIP() {
			return side + "host " + e.Net.Addr().String()
		}
		return side + "net " + e.Net.String()
	case Port:
		if e.Ports.Low == e.Ports.High {
			return fmt.Sprintf("%sport %d", side, e.Ports.Low)
		}
		return fmt.Sprintf("%sportrange %d-%d", side, e.Ports.Low, e.Ports.High)
	case Proto:
		name := model.ProtoName(e.Proto)
		if _, bare := bareProto(name); bare {
			return name
		}
		return "proto " + name
	case Node:
		return side + "node " + e.Node.String()
	}
	return fmt.Sprintf("flow %d", e.Number)
}

func (e *Expr) joined(word string) string {
	parts := make([]string, len(e.Args))
	for i, arg := range e.Args {
		parts[i] = arg.String()
		if arg.Op == And || arg.Op == Or {
			parts[i] = "(" + parts[i] + ")"
		}
	}
	return strings.Join(parts, word)
}
