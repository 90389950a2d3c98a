package page

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// MaxCharted is how many of a report's incidents come with their charts.
const MaxCharted = 50

// report is what web/src/report.tsx reads.
type report struct {
	Inputs    []string         `json:"inputs"`
	Status    any              `json:"status"`
	SLOs      any              `json:"slos"`
	Incidents []model.Incident `json:"incidents"`
	Timelines map[string]any   `json:"timelines"`
	Notices   string           `json:"notices"`
}

const reportLayout = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src %s; script-src %s; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hopsight</title>
<link rel="icon" href="data:image/svg+xml;base64,%s">
<style>%s</style>
</head>
<body>
<noscript>This report needs JavaScript.</noscript>
<div id="app"></div>
<script id="report" type="application/json">%s</script>
<script>%s</script>
</body>
</html>
`

// Report returns one HTML file that shows a capture's incidents and needs
// nothing else. inputs are the names to give the capture.
func Report(ctx context.Context, service *query.Service, inputs []string) ([]byte, error) {
	r := report{Inputs: inputs, Timelines: map[string]any{}}
	var err error
	if r.Status, err = service.Ask(ctx, "status", nil); err != nil {
		return nil, err
	}
	if r.SLOs, err = service.Ask(ctx, "slos", nil); err != nil {
		return nil, err
	}
	if r.Incidents, err = allIncidents(ctx, service); err != nil {
		return nil, err
	}
	for _, in := range r.Incidents[:min(len(r.Incidents), MaxCharted)] {
		if r.Timelines[in.ID], err = service.Ask(ctx, "incidents/{id}/timeline", url.Values{"id": {in.ID}}); err != nil {
			return nil, err
		}
	}
	return r.html()
}

// IncidentReport returns such a file for one incident, with the objectives over the range of its timeline.
func IncidentReport(timeline *query.Timeline, status *query.Status, slos *query.SLOs) ([]byte, error) {
	in := timeline.Incident
	r := report{Inputs: []string{"Evidence"}, Status: status, SLOs: slos, Incidents: []model.Incident{in}, Timelines: map[string]any{in.ID: timeline}}
	return r.html()
}

func (r *report) html() ([]byte, error) {
	r.Notices = string(asset("NOTICES.txt"))
	// Marshal writes "<" as an escape, so no name can end the element that holds the data.
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	style, script := asset("style.css"), asset("report.js")
	icon := base64.StdEncoding.EncodeToString(asset("icon.svg"))
	return fmt.Appendf(nil, reportLayout, hashSource(style), hashSource(script), icon, style, data, script), nil
}

func allIncidents(ctx context.Context, service *query.Service) ([]model.Incident, error) {
	all := []model.Incident{}
	for params := (url.Values{"limit": {fmt.Sprint(query.MaxLimit)}}); ; {
		answer, err := service.Ask(ctx, "incidents", params)
		if err != nil {
			return nil, err
		}
		list := answer.(*query.Incidents)
		if all = append(all, list.Incidents...); list.Page.Next == "" {
			return all, nil
		}
		params.Set("cursor", list.Page.Next)
	}
}

// hashSource names inline text in a Content-Security-Policy.
func hashSource(text []byte) string {
	sum := sha256.Sum256(text)
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
