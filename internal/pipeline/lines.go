package pipeline

import (
	"context"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/ingest/lineproto"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
)

const linesFormat = "geant-line-protocol"

// analyzeLines diagnoses exports of GÉANT's points.
func analyzeLines(ctx context.Context, texts []source.Text, o Options) (*Result, error) {
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	export := lineproto.New(o.Warn)
	for _, text := range texts {
		if err := export.Read(ctx, text.Name, text); err != nil {
			return nil, err
		}
	}
	journeys := export.Journeys()
	o.Config = overlay(o.Config, &config.Config{Nodes: journeys.Nodes})
	e := NewEngine(o)
	for j := range journeys.Each {
		if j.Time >= e.nextTick || j.Time < e.oldest {
			if e.keepTime(j.Time); ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		e.front.stages.Journey(j)
	}
	r := e.Close()
	r.Input = model.Input{
		Packets: export.Lines, Records: export.Points, Rejected: export.Lines - export.Points - export.Other,
		Formats: map[string]uint64{linesFormat: export.Points}, Reasons: export.Rejected,
	}
	if export.Other > 0 {
		r.Input.Other = map[string]uint64{"lines that are not int_telemetry": export.Other}
	}
	r.Senders = []decode.SenderInfo{{
		Name: "int-collector", Dialect: linesFormat, Sampling: model.PerPacket.String(), Clock: "the collector's",
		FirstSeen: journeys.Span.Start, LastSeen: journeys.Span.End, Records: export.Points, Rejected: r.Input.Rejected,
		Findings: append([]decode.Finding{}, journeys.Findings...),
	}}
	r.noteLostTelemetry()
	return r, nil
}
