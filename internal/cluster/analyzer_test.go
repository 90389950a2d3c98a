package cluster_test

import (
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/cluster"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
	"github.com/hopsight/hopsight/internal/store/clickhouse/clickhousetest"
)

// desk runs analyzers on a clock of the test's own, and keeps all that they announce.
type desk struct {
	testing.TB
	*cluster.Analyzer
	url       string
	config    *config.Config
	settings  config.Serve
	store     *clickhouse.Store
	now       model.Time
	incidents []model.Incident
	windows   []model.Window
}

func (d *desk) Resume([]model.Incident, model.Time) {}
func (d *desk) Batch(*model.Batch)                  {}
func (d *desk) Window(w model.Window)               { d.windows = append(d.windows, w) }
func (d *desk) Incident(in model.Incident, _ bool)  { d.incidents = append(d.incidents, in) }

func newDesk(t testing.TB, servers []*clickhousetest.Server, cfg *config.Config, now model.Time) *desk {
	d := &desk{TB: t, config: cfg, now: now}
	d.url, _ = clickhousetest.NewURL(servers...)
	d.store = d.open("")
	return d
}

func (d *desk) open(name string) *clickhouse.Store {
	s, err := clickhouse.Open(d.Context(), d.url, clickhouse.Options{Name: name, FlushEvery: time.Hour})
	check(d, err)
	d.Cleanup(func() { _ = s.Close() })
	return s
}

func (d *desk) restart() {
	var err error
	d.Analyzer, err = cluster.New(d.Context(), cluster.Options{
		Store: d.store, Config: d.config, Settings: d.settings, Output: d, Now: func() model.Time { return d.now }, Log: slog.New(slog.DiscardHandler),
	})
	check(d, err)
}

func (d *desk) catchUp() {
	for more := true; more; {
		var err error
		more, err = d.Step(d.Context())
		check(d, err)
	}
}

// writer is a collector that has some of a run's rows.
type writer struct {
	*clickhouse.Store
	batches []model.Batch
}

// split gives the victims' rows to one collector, and the culprit's to another.
func (d *desk) split(r *run) (victims, others *writer, want *pipeline.Result) {
	victims, others = &writer{Store: d.open("victims")}, &writer{Store: d.open("others")}
	e := pipeline.NewEngine(pipeline.Options{Config: r.config, OnBatch: func(b *model.Batch) {
		one, other := model.Batch{Now: b.Now}, model.Batch{Now: b.Now, Ports: slices.Clone(b.Ports), Events: slices.Clone(b.Events), Coverage: slices.Clone(b.Coverage)}
		for i := range b.Flows {
			if row := b.Flows[i].Clone(); row.Flow.Dst.IP() == netip.MustParseAddr("10.3.0.1") {
				one.Flows = append(one.Flows, row)
			} else {
				other.Flows = append(other.Flows, row)
			}
		}
		victims.batches, others.batches = append(victims.batches, one), append(others.batches, other)
	}})
	for i := range r.frames {
		e.Frame(&r.frames[i])
	}
	return victims, others, e.Close()
}

// write brings the clock and some collectors up to a time.
func (d *desk) write(until model.Time, writers ...*writer) {
	for _, w := range writers {
		for ; len(w.batches) > 0 && w.batches[0].Now <= until; w.batches = w.batches[1:] {
			check(d, w.Append(&w.batches[0]))
		}
		check(d, w.Flush(d.Context()))
	}
	d.now = max(d.now, until)
	d.catchUp()
}

func TestTheAnalyzerOnStoredRows(t *testing.T) {
	servers := clickhousetest.Start(t, 1)
	r := simulate(t, strings.Replace(burst, "duration: 6s", "duration: 20s", 1), sim.INTMD)
	at := func(seconds float64) model.Time {
		return r.frames[0].Time.Floor(time.Second).Add(time.Duration(seconds * float64(time.Second)))
	}

	t.Run("restarts change nothing", func(t *testing.T) {
		d := newDesk(t, servers, r.config, at(0))
		victims, others, want := d.split(r)
		for _, seconds := range []float64{2, 4.5, 5.5, 6, 9, 19} {
			d.restart()
			d.write(at(seconds), victims, others)
		}
		if n := len(d.incidents); n < 2 || len(want.Incidents) != 1 || len(want.Incidents[0].Culprits) == 0 || !reflect.DeepEqual(d.incidents[n-1], want.Incidents[0]) {
			t.Fatalf("the analyzers announced\n%+v\nanalyze found\n%+v", d.incidents, want.Incidents)
		}
		for i, in := range d.incidents[:len(d.incidents)-1] {
			if in.ID != "1" || !in.Open || reflect.DeepEqual(in, d.incidents[i+1]) {
				t.Errorf("announcement %d is a repeat, or of another incident: %+v", i, in)
			}
		}
		if len(slices.Compact(slices.Clone(d.windows))) != len(d.windows) || len(d.windows) > 18 {
			t.Errorf("%d windows were announced for 18 s", len(d.windows))
		}
	})

	t.Run("a slow collector is waited for, and a silent one is a gap", func(t *testing.T) {
		d := newDesk(t, servers, r.config, at(0))
		victims, others, want := d.split(r)
		d.restart()
		d.write(at(1), victims, others)
		if d.write(at(9), victims); len(d.incidents)+len(d.windows) > 0 || !strings.Contains(d.State().SLOs[0].Reason, "waiting for the collector others") {
			t.Errorf("without the culprit's rows it found %+v, and says %+v", d.incidents, d.State().SLOs)
		}
		d.write(at(8), others)
		if len(d.incidents) == 0 || gist(d.incidents[len(d.incidents)-1:]) != gist(want.Incidents) {
			t.Errorf("once the slow collector had written, it found\n%s", gist(d.incidents))
		}
		d.write(at(19), victims)
		for range 2 {
			s := d.State()
			if s.SLOs[0].State != model.Unknown || !strings.Contains(s.SLOs[0].Reason, "others was missing") || len(s.Gaps) != 1 || s.Gaps[0].End != at(19) {
				t.Errorf("with a collector silent, the state is %+v, and the gaps %+v", s.SLOs, s.Gaps)
			}
			d.restart()
			d.catchUp()
		}
		unknown := 0
		check(t, d.store.Windows(t.Context(), store.Scan{Span: model.Span{Start: at(8), End: at(20)}}, func(w *model.Window) error {
			if unknown++; w.State != model.Unknown {
				t.Errorf("in the gap there is %+v", w)
			}
			return nil
		}))
		if unknown < 8 || d.incidents[len(d.incidents)-1].ID != "1" {
			t.Errorf("%d windows in the gap, and the incidents are\n%s", unknown, gist(d.incidents))
		}
	})

	calm := simulate(t, strings.NewReplacer("duration: 6s", "duration: 32s", ", loss: 1%", "").Replace(healthy), sim.INTMD)
	for name, test := range map[string]func(*desk, *run, func(float64) model.Time){
		"retired": testRetired, "a clock far ahead": testClockAhead, "one name twice": testOneNameTwice, "two analyzers": testTwoAnalyzers,
		"counters never fall": testCounters,
	} {
		t.Run(name, func(t *testing.T) { test(newDesk(t, servers, calm.config, at(0)), calm, at) })
	}
}
