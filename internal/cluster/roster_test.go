package cluster_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/cluster"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// expect checks the objective's present state, and that the findings have some text, or that there are none.
func (d *desk) expect(when string, state model.State, finding string) {
	d.Helper()
	s := d.State()
	if s.SLOs[0].State != state || !strings.Contains(fmt.Sprint(s.Findings), finding) || finding == "" && len(s.Findings) > 0 {
		d.Errorf("%s it is %s (%s), with the findings %+v", when, s.SLOs[0].State, s.SLOs[0].Reason, s.Findings)
	}
}

func testRetired(d *desk, r *run, at func(float64) model.Time) {
	victims, others, _ := d.split(r)
	d.restart()
	d.write(at(5), victims, others)
	d.write(at(18), victims)
	d.expect("with a collector missing", model.Unknown, "others has been missing")
	d.settings.Retired = []string{"others"}
	d.Reconfigure(d.config, d.settings)
	d.write(at(25), victims)
	d.expect("once it is retired", model.Met, "")
	d.restart()
	d.write(at(30), victims)
	d.expect("after a restart", model.Met, "")
	if gaps := d.State().Gaps; len(gaps) != 1 || gaps[0].End != at(18) || len(d.incidents) > 0 {
		d.Errorf("the gaps are %+v, and the incidents\n%s", gaps, gist(d.incidents))
	}
}

func testClockAhead(d *desk, r *run, at func(float64) model.Time) {
	victims, others, _ := d.split(r)
	d.restart()
	wrong := &writer{Store: d.open("others")}
	for i := range 3 {
		check(d, wrong.Append(&model.Batch{Now: at(float64(i)).Add(24 * time.Hour)}))
	}
	d.write(at(1), victims, wrong)
	d.write(at(10), victims)
	d.expect("with a clock a day ahead", model.Unknown, "clock of the collector others is ahead")
	for _, w := range d.windows {
		if w.State == model.Met || w.End > at(10) {
			d.Errorf("meanwhile it judged %+v", w)
		}
	}
	d.write(at(20), victims, others)
	d.expect("once it is set right", model.Met, "")
}

func testOneNameTwice(d *desk, r *run, at func(float64) model.Time) {
	victims, others, _ := d.split(r)
	others.Store = d.open("victims")
	d.restart()
	d.write(at(10), victims, others)
	d.expect("with one name for two", model.Met, "Two collectors are called victims")
}

func testTwoAnalyzers(d *desk, r *run, at func(float64) model.Time) {
	victims, others, _ := d.split(r)
	d.restart()
	d.write(at(5), victims, others)
	first := d.Analyzer
	d.restart()
	d.write(at(10), victims, others)
	d.write(at(15), victims, others)
	d.expect("after a restart", model.Met, "")
	d.Analyzer = first
	d.catchUp()
	d.expect("if the first goes on", model.Met, "Another analyzer")
}

func testCounters(d *desk, r *run, at func(float64) model.Time) {
	victims, others, _ := d.split(r)
	d.restart()
	for i, c := range []struct {
		started       model.Time
		received, sum uint64
	}{{1, 100, 100}, {1, 150, 150}, {2, 10, 160}, {2, 20, 170}} {
		check(d, cluster.Publish(d.Context(), others.Store, "others", query.State{Started: c.started, Intake: &query.Intake{Received: c.received}}))
		if d.write(at(float64(3*i+3)), victims, others); d.State().Intake.Received != c.sum {
			d.Errorf("after %+v the sum is %d", c, d.State().Intake.Received)
		}
	}
}
