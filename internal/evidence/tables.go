package evidence

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// table builds a CSV file.
type table [][]string

func (t *table) add(values ...any) {
	row := make([]string, len(values))
	for i, v := range values {
		row[i] = cell(v)
	}
	*t = append(*t, row)
}

func (t *table) bytes() []byte {
	var out bytes.Buffer
	_ = csv.NewWriter(&out).WriteAll(*t) // a buffer takes everything
	return out.Bytes()
}

// cell writes a value. Text that a spreadsheet would run as a formula gets an
// apostrophe in front, and what was not measured is left empty.
func cell(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		v = model.Printable(v)
		if bare := strings.TrimSpace(v); bare != "" && strings.ContainsAny(bare[:1], "=+-@") {
			return "'" + v
		}
		return v
	case float64:
		if math.IsNaN(v) {
			return ""
		}
		return strconv.FormatFloat(v, 'f', -1, 64)
	case time.Duration:
		return strconv.FormatInt(int64(v), 10)
	case model.Time:
		return v.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(value)
}

func timelineTable(line *query.Timeline) []byte {
	header, columns := []any{"time"}, []query.Series{}
	column := func(name string, s query.Series) { header, columns = append(header, name), append(columns, s) }
	for _, v := range line.Victims {
		name := "affected flows"
		if v.SLO != "" {
			name = "objective " + v.SLO
		}
		for _, t := range v.Targets {
			column(fmt.Sprintf("%s: %s_ns (limit %d)", name, t.Statistic, t.Limit), t.Value)
			column(fmt.Sprintf("%s: packets over %d ns", name, t.Limit), t.Late)
		}
		column(name+": p50_ns", v.Traffic.P50)
		column(name+": max_ns", v.Traffic.Max)
		column(name+": packets", v.Traffic.Packets)
		column(name+": lost", v.Traffic.Lost)
		column(name+": bps", v.Traffic.Bps)
	}
	if p := line.Port; p != nil {
		column("port: delay_mean_ns", p.DelayMean)
		column("port: delay_max_ns", p.DelayMax)
		column("port: queue_max", p.QueueMax)
		column("port: drops", p.Drops)
		column("port: own_bps", p.OwnBps)
		for _, layer := range p.Stack {
			name := model.Plural(layer.Flows, "more flow")
			if layer.Flow != nil {
				name = layer.Flow.String()
			}
			column(fmt.Sprintf("%s %s: bps", layer.Role, name), layer.Bps)
		}
	}
	var t table
	t.add(header...)
	for i := range line.Axis.Points {
		row := []any{line.Axis.Point(i).Start}
		for _, s := range columns {
			if i < len(s) {
				row = append(row, s[i])
			}
		}
		t.add(row...)
	}
	return t.bytes()
}

func flowTable(list *query.Flows) []byte {
	var t table
	t.add("src", "dst", "proto", "sport", "dport", "flow_id", "src_name", "dst_name", "packets", "bytes", "bps", "lost", "p50_ns", "p99_ns", "max_ns", "measured")
	for _, f := range list.Flows {
		var number, bytes, bps, lost, p50, p99, most any
		if f.Flow.Number != nil {
			number = *f.Flow.Number
		}
		if f.Bytes != nil {
			bytes, bps = *f.Bytes, math.Round(*f.Bps)
		}
		if f.Loss != nil {
			lost = f.Lost
		}
		if d := f.Delay; d != nil {
			p50, p99, most = d.P50, d.P99, d.Max
		}
		l := f.Flow
		t.add(l.Src, l.Dst, l.Proto, l.SrcPort, l.DstPort, number, l.SrcName, l.DstName, f.Packets, bytes, bps, lost, p50, p99, most, f.Measured)
	}
	return t.bytes()
}

func dropTable(list *query.Drops) []byte {
	var t table
	t.add("kind", "node", "port", "next", "how", "reason", "packets", "flows", "first", "last")
	add := func(kind string, drops []query.Drop) {
		for _, d := range drops {
			t.add(kind, d.At.Node, d.At.Port, d.At.Next, string(d.How), d.Reason, d.Count, d.FlowCount, d.First, d.Last)
		}
	}
	add("drop", list.Drops)
	add("loop", list.Loops)
	return t.bytes()
}
