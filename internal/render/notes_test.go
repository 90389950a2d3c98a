package render

import (
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/summary"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
)

func resultText(r *pipeline.Result) string {
	var text strings.Builder
	r.Input = model.Input{Packets: 1, Records: 1}
	Result(&text, r, false)
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestNotesNameTheirSenders(t *testing.T) {
	unit := []decode.Finding{{Problem: "Its latency is assumed to be in ns."}}
	second := model.Time(time.Second)
	text := resultText(&pipeline.Result{Senders: []decode.SenderInfo{
		{Node: "1", Name: "leaf1", Rate: 100, LastSeen: 4 * second, Findings: unit},
		{Node: "2", Rate: 100, LastSeen: 2 * second, Findings: unit},
		{Node: "3", Rate: 1, LastSeen: 2 * second},
	}})
	for _, want := range []string{"Note node 2: Silent for at least the last 2s", "leaf1, node 2: Its latency is assumed"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in: %s", want, text)
		}
	}
}

func TestPathsThroughTheSameNodesShowTheirPorts(t *testing.T) {
	via := func(node, port string) summary.Path {
		return summary.Path{Hops: []model.PlaceLabel{{Node: "a", Port: "1"}, {Node: node, Port: port}}}
	}
	text := resultText(&pipeline.Result{Summary: summary.Summary{Packets: 3, Paths: []summary.Path{via("b", "5"), via("b", "6"), via("c", "7")}}})
	for _, want := range []string{"a:1 -> b:5", "a:1 -> b:6", "a -> c"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in: %s", want, text)
		}
	}
}
