package clickhouse

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

func seconds(t model.Time) int64 { return int64(t) / int64(time.Second) }

// bounded keeps a time where no server reads its literal as a float.
func bounded(t model.Time) model.Time { return min(max(t, -9e18), 9e18) }

// overlapping is [store.Scan.Overlaps].
func overlapping(s model.Span) string {
	return fmt.Sprintf("start_ns < %d AND (end_ns > %[2]d OR start_ns >= %[2]d)", bounded(s.End), bounded(s.Start))
}

// during adds the bounds that the index can use.
func during(s model.Span) string {
	class := func(lag, reach int64) string {
		return fmt.Sprintf("lag = %d AND slot >= %d AND slot <= %d", lag, seconds(s.Start)-reach-1, seconds(s.End)+reach+1)
	}
	return fmt.Sprintf("(%s OR %s OR lag = 2) AND %s", class(0, nearSeconds), class(1, farSeconds), overlapping(s))
}

// ticked selects the rows that became final in a span.
func ticked(s model.Span) string {
	return fmt.Sprintf("lag IN (0, 1, 2) AND slot >= %d AND slot <= %d AND tick >= %d AND tick < %d", seconds(s.Start), seconds(s.End), s.Start, s.End)
}

func literal[T model.Addr | model.Node](v T) string {
	return fmt.Sprintf("toFixedString(unhex('%016x%016x'), 16)", model.Addr(v).Hi, model.Addr(v).Lo)
}

// matching is [filter.Expr.Match], for a table with a flow and a path.
func matching(e *filter.Expr) string {
	if e == nil {
		return "1"
	}
	either := func(test func(src bool) string) string {
		if e.Side != filter.Either {
			return test(e.Side == filter.Src)
		}
		return "(" + test(true) + " OR " + test(false) + ")"
	}
	pick := func(src bool, ifSrc, ifDst string) string {
		if src {
			return ifSrc
		}
		return ifDst
	}
	switch e.Op {
	case filter.And, filter.Or:
		var parts []string
		for _, arg := range e.Args {
			parts = append(parts, matching(arg))
		}
		return "(" + strings.Join(parts, pick(e.Op == filter.And, " AND ", " OR ")) + ")"
	case filter.Not:
		return "(NOT " + matching(e.Args[0]) + ")"
	case filter.Net:
		return fmt.Sprintf("(flow_kind >= %d AND %s)", model.HostFlow, either(func(src bool) string { return inNet(pick(src, "src", "dst"), e.Net) }))
	case filter.Port:
		return fmt.Sprintf("(flow_kind = %d AND %s)", model.PortFlow, either(func(src bool) string {
			return fmt.Sprintf("%s >= %d AND %[1]s <= %[3]d", pick(src, "sport", "dport"), e.Ports.Low, e.Ports.High)
		}))
	case filter.Proto:
		return fmt.Sprintf("(flow_kind >= %d AND proto = %d)", model.ProtoFlow, e.Proto)
	case filter.Number:
		return fmt.Sprintf("(flow_kind = %d AND sport = %d AND dport = %d)", model.NumberedFlow, e.Number>>16, uint16(e.Number))
	case filter.Node:
		if e.Side == filter.Either {
			return "has(path_nodes, " + literal(e.Node) + ")"
		}
		return fmt.Sprintf("(notEmpty(path_nodes) AND path_nodes[%s] = %s)", pick(e.Side == filter.Src, "1", "-1"), literal(e.Node))
	}
	return "0"
}

// inNet is [netip.Prefix.Contains], to which no IPv4 address is in an IPv6 network.
func inNet(column string, net netip.Prefix) string {
	between := func(net netip.Prefix) string {
		low := model.AddrOf(net.Masked().Addr())
		high, free := low, net.Addr().BitLen()-net.Bits()
		high.Lo |= 1<<min(free, 64) - 1
		high.Hi |= 1<<max(free-64, 0) - 1
		return fmt.Sprintf("%s >= %s AND %[1]s <= %[3]s", column, literal(low), literal(high))
	}
	if net.Addr().Is4() {
		return between(net)
	}
	return between(net) + " AND NOT (" + between(netip.PrefixFrom(netip.IPv4Unspecified(), 0)) + ")"
}

// crossing selects at least the paths that leave by the scan's place.
func crossing(q *store.Scan) string {
	switch {
	case !q.Place.Node.Known():
		return "1"
	case q.Place.Port == model.NoPort:
		return "has(path_nodes, " + literal(q.Place.Node) + ")"
	}
	return fmt.Sprintf("has(path_nodes, %s) AND (has(path_out, toUInt32(%d)) OR has(path_out, toUInt32(%d)))", literal(q.Place.Node), q.Place.Port, uint32(model.NoPort))
}

// at selects at least the rows at the scan's place.
func at(q *store.Scan) string {
	switch {
	case !q.Place.Node.Known():
		return "1"
	case q.Place.Port == model.NoPort:
		return "node = " + literal(q.Place.Node)
	}
	return fmt.Sprintf("node = %s AND port IN (%d, %d)", literal(q.Place.Node), q.Place.Port, uint32(model.NoPort))
}

func allOf(conditions ...string) string {
	var parts []string
	for _, c := range conditions {
		if c != "1" {
			parts = append(parts, c)
		}
	}
	return strings.Join(parts, " AND ")
}
