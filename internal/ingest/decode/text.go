package decode

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// Lines returns the record for people: a heading, and indented lines under it.
func (r *Record) Lines() []string {
	if r.Rejected != "" {
		return []string{fmt.Sprintf("#%d  rejected: %s", r.Frame, r.Rejected)}
	}
	lines := []string{r.heading()}
	add := func(name string, value any) { lines = append(lines, fmt.Sprintf("    %-8s%v", name, value)) }
	for i, flow := range [...]*model.FlowLabel{r.Tunnel, r.Flow, r.Inner} {
		if flow != nil {
			add([...]string{"tunnel", "flow", "inner"}[i], flow)
		}
	}
	if r.INT != nil {
		add("int", r.INT.text())
	}
	for i := range r.Hops {
		add(fmt.Sprint("hop ", i+1), r.Hops[i].text())
	}
	if r.Drop != nil && r.Drop.Count > 0 {
		add("drop", model.Plural(r.Drop.Count, "packet")+": "+r.Drop.Reason)
	} else if r.Drop != nil {
		add("drop", r.Drop.Reason)
	}
	if v := r.Domain; v != nil {
		add("domain", strings.TrimSpace(fmt.Sprintf("0x%04x  bits 0x%04x  %s %s", v.ID, v.Bits, v.Metadata, v.Data)))
	}
	const perLine = 6
	for i := 0; i < len(r.Details); i += perLine {
		var f fields
		for _, detail := range r.Details[i:min(i+perLine, len(r.Details))] {
			f = append(f, fmt.Sprint(detail.Name, " ", detail.Value))
		}
		add("", f)
	}
	return lines
}

// fields is the parts of one line.
type fields []string

func (f fields) String() string { return strings.Join(f, "  ") }

func field[T any](f *fields, name string, v *T) {
	if v != nil {
		*f = append(*f, fmt.Sprint(name, " ", *v))
	}
}

func (r *Record) heading() string {
	f := fields{fmt.Sprint("#", r.Frame)}
	if r.Time.IsOffset() {
		f = append(f, fmt.Sprintf("+%.6fs", r.Time.Sub(0).Seconds()))
	} else {
		f = append(f, r.Time.UTC().Format("15:04:05.000000"))
	}
	f = append(f, r.Format)
	if r.Reporter != "" && r.Reporter != r.From {
		f = append(f, "node "+r.Reporter)
	}
	field(&f, "from", given(r.From, r.From != ""))
	field(&f, "hw_id", r.Unit)
	field(&f, "seq", r.Sequence)
	if f = append(f, r.Flags...); r.Duplicate {
		f = append(f, "duplicate")
	}
	return f.String()
}

func (h *INTRecord) text() string {
	f := fields{h.Format + " over " + h.Carrier, "instructions " + h.Bitmap}
	field(&f, "layout", given(h.Layout, h.Layout != ""))
	field(&f, "hops left", h.Remaining)
	field(&f, "seq", given(h.Sequence, h.Sequence != 0))
	field(&f, "domain", given(hexadecimal(h.Domain, 4), h.Domain != 0))
	field(&f, "source metadata", given(h.Source, h.Source != ""))
	return append(f, h.Flags...).String()
}

func (h *HopRecord) text() string {
	f := fields{"node " + cmp.Or(h.Node, "?")}
	if h.Name != "" {
		f[0] += " (" + h.Name + ")"
	}
	field(&f, "in", h.In)
	field(&f, "out", h.Out)
	if field(&f, "latency", h.Latency); h.Suspect != "" {
		f[len(f)-1] += " (" + h.Suspect + ")"
	}
	field(&f, "queue", h.Queue)
	field(&f, "ingress", h.Ingress)
	field(&f, "egress", h.Egress)
	field(&f, "buffer", h.Buffer)
	field(&f, "hop limit", h.HopLimit)
	field(&f, "seconds", h.Seconds)
	field(&f, "fraction", h.Fraction)
	return f.String()
}
