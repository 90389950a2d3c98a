package exporter

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/reference"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// What the reports come to at the collector is tested in ingest/pathwise.

const epoch = int64(10 * time.Millisecond)

// rig is one node that is both source and sink. It counts reads of flow
// registers, and can hold wake-ups back or lose them, as a ring buffer does.
type rig struct {
	*reference.Node
	*Exporter
	now       int64
	reads     int
	records   []pathwise.Record
	delayed   []func()
	lag, lose bool
}

func newRig(t *testing.T) *rig {
	r, settings := &rig{now: 1e12}, register.NewSettings(1, nil)
	r.Exporter = New(Config{Settings: settings, Send: func(b []byte) {
		var report pathwise.Report
		err := report.Parse(b)
		for rec := (pathwise.Record{}); err == nil && report.Next(&rec); rec = (pathwise.Record{}) {
			r.records = append(r.records, rec)
		}
		if err != nil || report.Err() != nil {
			t.Fatal(err, report.Err())
		}
	}})
	r.Node = reference.New(reference.Config{Settings: settings}, r)
	return r
}

func (r *rig) Arrived(now int64, key *pathwise.Key, before *register.Sink, events register.Events) {
	k, b := *key, *before
	switch wake := func() { r.Exporter.Arrived(now, &k, &b, events) }; {
	case r.lag:
		r.delayed = append(r.delayed, wake)
	case !r.lose:
		wake()
	}
}

func (r *rig) ReadSink(key *pathwise.Key, into *register.Sink) bool {
	r.reads++
	return r.Node.ReadSink(key, into)
}

func (r *rig) ReadSource(flow *pathwise.Flow, into *register.Source) bool {
	r.reads++
	return r.Node.ReadSource(flow, into)
}

func udp(flow int) []byte {
	b := []byte{0x45, 0, 3, 0xe8, 0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2, 0, 0, 0, 53, 0, 0, 0, 0}
	binary.BigEndian.PutUint16(b[20:], uint16(flow))
	return b
}

func (r *rig) send(flow int, wait time.Duration) {
	b, _ := r.Source(udp(flow), r.now-int64(wait))
	r.Sink(b, &reference.Hop{Now: r.now, Delay: wait, Wait: wait})
}

// run ticks for a time, and calls each before every tick.
func (r *rig) run(d time.Duration, each func()) {
	for end := r.now + int64(d); r.now < end; r.now += epoch {
		if each != nil {
			each()
		}
		r.Tick(r.now, r)
		for _, wake := range r.delayed {
			wake()
		}
		r.delayed = nil
	}
}

func (r *rig) rows() (rows int, packets, received uint64) {
	for _, rec := range r.records {
		if d := rec.Delivery; rec.Kind == pathwise.KindDelivery {
			rows, packets, received = rows+int(min(d.Row.Packets, 1)), packets+d.Row.Packets, d.Received
		}
	}
	return rows, packets, received
}

func TestQuietFlowsCostATickNothing(t *testing.T) {
	const flows = 500
	r := newRig(t)
	traffic := func() {
		for f := int(r.now / epoch % 50); f < flows; f += 50 {
			r.send(f, 0)
		}
	}
	r.run(11*time.Second, traffic)
	r.reads = 0
	if r.run(10*time.Second, traffic); r.reads != 2*flows {
		t.Errorf("%d reads in 1,000 ticks, want one for each source and sink", r.reads)
	}
	r.run(90*time.Second, nil)
	key := pathwise.Flow{}
	for _, rec := range r.records {
		if rec.Kind == pathwise.KindSent {
			key = rec.Sent.Key.Flow
		}
	}
	if len(r.timers)+len(r.sources)+len(r.sinks)+len(r.kins)+len(r.steps) != 0 || r.Node.ReadSource(&key, new(register.Source)) {
		t.Errorf("after the flows ended, %d timers are left", len(r.timers))
	}
}

func TestSteadyTroubleIsMerged(t *testing.T) {
	r := newRig(t)
	r.run(5*time.Second, func() {
		for range 10 {
			r.send(1, 30*time.Millisecond)
		}
	})
	r.Stop(r.now, r)
	if rows, packets, _ := r.rows(); rows < 10 || rows > 15 || packets != 5000 {
		t.Errorf("%d rows of %d packets", rows, packets)
	}
}

func TestTroubleBringsOutTheSameHostsOtherFlows(t *testing.T) {
	r := newRig(t)
	r.run(200*time.Millisecond, func() { r.send(1, 0) })
	r.send(2, 30*time.Millisecond)
	r.run(150*time.Millisecond, nil)
	if rows, packets, _ := r.rows(); rows != 2 || packets != 21 {
		t.Errorf("%d rows of %d packets", rows, packets)
	}
}

func TestLateAndLostWakeUps(t *testing.T) {
	for _, lose := range []bool{false, true} {
		r := newRig(t)
		r.run(3*time.Second, func() {
			r.lag, r.lose = !lose && r.now/epoch%3 == 0, lose && r.now/epoch%7 == 3
			r.send(1, 30*time.Millisecond)
		})
		r.Stop(r.now, r)
		if _, packets, received := r.rows(); received != 300 || packets > 300 || (packets < 300) != lose {
			t.Errorf("losing wake-ups: %v; rows have %d of %d packets", lose, packets, received)
		}
	}
}

func TestReloadQuickensAFlow(t *testing.T) {
	r := newRig(t)
	traffic := func() { r.send(1, 0) }
	r.run(12*time.Second, traffic)
	objectives := []model.Objective{{Latency: []model.LatencyTarget{{Quantile: 1, Limit: time.Second}}}}
	settings := register.NewSettings(1, objectives)
	settings.Revision = 1
	r.Node.Reconfigure(settings)
	r.Exporter.Reconfigure(settings, objectives)
	r.run(time.Second, traffic)
	r.records = nil
	r.run(2*time.Second, traffic)
	if rows, packets, _ := r.rows(); rows != 4 || packets != 200 {
		t.Errorf("%d rows of %d packets in 2 s", rows, packets)
	}
}

func TestDropsAreLimitedAndExact(t *testing.T) {
	r, flow := newRig(t), 0
	r.run(time.Second, func() {
		for range 100 {
			flow++
			r.Drop(udp(flow), r.now, 1, pathwise.QueueDrop, "queue full")
		}
	})
	r.run(5*time.Second, nil)
	totals, sum := map[uint32]uint64{}, uint64(0)
	for _, rec := range r.records {
		if rec.Kind == pathwise.KindDrop {
			sum += rec.Drop.Total - totals[rec.Drop.ID]
			totals[rec.Drop.ID] = rec.Drop.Total
		}
	}
	if sum != 10_000 || len(totals) != queueDropFlows+1 || len(r.drops)+len(r.dropping) != 0 {
		t.Errorf("%d drops in %d counters, of which %d are left", sum, len(totals), len(r.drops))
	}
}
