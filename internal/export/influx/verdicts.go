package influx

import (
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// incidentMemory is longer than a closed incident can still change.
const incidentMemory = 10 * time.Minute

type incidentPoint struct {
	time, changed model.Time
	open          bool
}

// Window writes a verdict. One that is judged again replaces its point.
func (r *Rows) Window(w model.Window) {
	l := r.line.Series("hopsight_objective").Tag("slo", w.SLO).Text("state", string(w.State))
	l.Int("packets", int64(w.Packets)).Int("late", int64(w.Late)).Int("lost", int64(w.Lost))
	if w.HasRate() {
		l.WholeFloat("bps", int64(w.Bps))
	}
	if w.Max > 0 {
		l.Int("delay_p50_ns", int64(w.P50)).Int("delay_p95_ns", int64(w.P95)).Int("delay_p99_ns", int64(w.P99)).Int("delay_max_ns", int64(w.Max))
	}
	r.writer.Write(l, w.Start)
}

// Incident keeps one point for an incident up to date. All that can change is
// in fields, and the point stays where it first was even if the start moves.
func (r *Rows) Incident(in *model.Incident, link string) {
	point, known := r.incidents[in.ID]
	if !known {
		point.time = in.Start
	}
	point.changed, point.open = r.now, in.Open
	r.incidents[in.ID] = point

	var culprits []string
	for _, c := range in.Culprits {
		culprits = append(culprits, c.String())
	}
	l := r.line.Series("hopsight_incident").Tag("id", in.ID).Bool("open", in.Open).Int("start_ns", int64(in.Start)).Int("end_ns", int64(in.End))
	l.Text("verdict", in.Verdict).Text("cause", string(in.Cause)).Text("confidence", string(in.Confidence))
	l.Text("node", in.At.Node).Text("port", in.At.Port).Text("next", in.At.Next)
	l.Text("slos", strings.Join(in.Objectives(), ",")).Text("culprits", strings.Join(culprits, "; ")).Text("url", link)
	r.writer.Write(l, point.time)
}
