package query

import (
	"net/netip"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
)

// FlowRef is a flow, with the filter that selects it.
type FlowRef struct {
	model.FlowLabel
	// Pass it as the filter of another question. Empty for traffic that is no IP flow.
	Filter string `json:"filter"`
}

func (a *asking) ref(f model.Flow) FlowRef {
	return FlowRef{FlowLabel: f.Label(a.names), Filter: filter.OfFlow(f).String()}
}

// labelFilter returns the filter for a flow that an incident names, or nil if
// it names none. The label's absent ports stand for any port.
func labelFilter(l model.FlowLabel) *filter.Expr {
	f, _ := flowOf(l)
	return filter.OfFlow(f)
}

// flowOf returns as much of a flow as its label gives.
func flowOf(l model.FlowLabel) (model.Flow, bool) {
	if l.Number != nil {
		return model.FlowNumbered(model.Node{}, model.Node{}, *l.Number), true
	}
	src, srcErr := netip.ParseAddr(l.Src)
	dst, dstErr := netip.ParseAddr(l.Dst)
	if srcErr != nil || dstErr != nil {
		return model.Flow{}, false
	}
	f := model.Flow{Src: model.AddrOf(src), Dst: model.AddrOf(dst), SrcPort: l.SrcPort, DstPort: l.DstPort, Kind: model.HostFlow}
	if proto, err := model.ParseProto(l.Proto); err == nil {
		f.Proto, f.Kind = proto, model.ProtoFlow
	}
	if f.SrcPort != 0 || f.DstPort != 0 {
		f.Kind = model.PortFlow
	}
	return f, true
}

// covers reports whether f is among the flows that a label stands for.
func (a *asking) covers(l model.FlowLabel, f model.Flow) bool {
	got := f.Label(a.names)
	if l.Src != got.Src || l.Dst != got.Dst || (l.Number == nil) != (got.Number == nil) {
		return false
	}
	if l.Number != nil {
		return *l.Number == *got.Number
	}
	return (l.Proto == "" || l.Proto == got.Proto) &&
		(l.SrcPort == 0 || l.SrcPort == got.SrcPort) && (l.DstPort == 0 || l.DstPort == got.DstPort)
}

// route labels each step of a path, which may be nil.
func (a *asking) route(p *model.Path) []model.PlaceLabel {
	if p == nil {
		return nil
	}
	places := make([]model.PlaceLabel, len(p.Steps))
	for i := range places {
		places[i] = p.Place(i).Label(a.names)
	}
	return places
}
