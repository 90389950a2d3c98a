package clickhouse_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
	"github.com/hopsight/hopsight/internal/store/clickhouse/clickhousetest"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, url string, o clickhouse.Options) *clickhouse.Store {
	t.Helper()
	s, err := clickhouse.Open(t.Context(), url, o)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func fill(t testing.TB, s *clickhouse.Store, from, to int) {
	t.Helper()
	for n := from; n < to; n++ {
		check(t, s.Append(storetest.Batch(n)))
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

// totals is all that adding rows up must keep.
type totals struct {
	flows map[string]*model.FlowRow
	ports map[model.Place]*model.PortRow
}

func (s *totals) flow(r *model.FlowRow) error {
	key := fmt.Sprint(r.Flow, r.Path.ID)
	to := s.flows[key]
	if to == nil {
		to = &model.FlowRow{Hops: make([]model.HopStats, len(r.Hops)), Tallies: make([]model.Tally, len(r.Tallies))}
		s.flows[key] = to
	}
	to.Span, to.Packets, to.Bytes, to.Lost, to.LostBytes = to.Union(r.Span), to.Packets+r.Packets, to.Bytes+r.Bytes, to.Lost+r.Lost, to.LostBytes+r.LostBytes
	to.Delay.Merge(&r.Delay)
	for i := range r.Hops {
		to.Hops[i].Merge(&r.Hops[i])
	}
	for i, tally := range r.Tallies {
		to.Tallies[i] = model.Tally{Limit: tally.Limit, Late: to.Tallies[i].Late + tally.Late}
	}
	return nil
}

func (s *totals) port(r *model.PortRow) error {
	if s.ports[r.Place] == nil {
		s.ports[r.Place] = &model.PortRow{}
	}
	to := s.ports[r.Place]
	to.Packets, to.Bytes, to.Drops = to.Packets+r.Packets, to.Bytes+r.Bytes, to.Drops+r.Drops
	to.Merge(&r.HopStats)
	return nil
}

// expectSample compares a store's totals with those of the sample's first batches, and returns its flow rows.
func expectSample(t *testing.T, s store.Reader, batches int, step time.Duration) (rows int) {
	t.Helper()
	got, want := totals{map[string]*model.FlowRow{}, map[model.Place]*model.PortRow{}}, totals{map[string]*model.FlowRow{}, map[model.Place]*model.PortRow{}}
	for n := range batches {
		b := storetest.Batch(n)
		for i := range b.Flows {
			_, _ = want.flow(&b.Flows[i]), want.port(&b.Ports[i])
		}
	}
	q := store.Scan{Span: store.Always, Hints: store.Hints{Step: step}}
	check(t, s.Flows(t.Context(), q, func(r *model.FlowRow) error { rows++; return got.flow(r) }))
	check(t, s.Ports(t.Context(), q, got.port))
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the totals of %d rows are not those of %d batches", rows, batches)
	}
	return rows
}

const flowsInBatch = 6

// The cases share two servers, which take a while to start.
func TestOnTwoShards(t *testing.T) {
	servers := clickhousetest.Start(t, 2)
	for name, test := range map[string]func(*testing.T, []*clickhousetest.Server){
		"conformance": testConformance, "filters": testFilters, "roll-ups and retention": testTidy, "lost answers": testLostAnswers,
		"spool cap": testSpoolCap, "credentials and TLS": testAccess, "newer schema": testNewerSchema, "reading back": testReadingBack,
		"killed": testKilled, "errors after status 200": testLateErrors, "a profile's limits": testProfile, "dropped tables": testDropped,
		"batches grow while they wait": testGrowingBatches, "spool after a power cut": testRevivedSpool, "ticks stored twice": testTicksStoredTwice,
	} {
		t.Run(name, func(t *testing.T) { test(t, servers) })
	}
}

func testConformance(t *testing.T, servers []*clickhousetest.Server) {
	var address string
	storetest.RunSettled(t, func(t *testing.T) store.Store {
		address, _ = clickhousetest.NewURL(servers...)
		return open(t, address, clickhouse.Options{})
	}, func(t *testing.T, s store.Store) store.Store {
		check(t, s.(*clickhouse.Store).Flush(t.Context())) // Close waits only a few seconds
		check(t, s.(*clickhouse.Store).Close())
		return open(t, address, clickhouse.Options{})
	})
}

// A filter that the server took too narrowly would lose rows without a sign.
func testFilters(t *testing.T, servers []*clickhousetest.Server) {
	address, _ := clickhousetest.NewURL(servers...)
	s := open(t, address, clickhouse.Options{})
	b := storetest.Batch(0)
	b.Now = b.Now.Add(time.Hour) // however late rows come, they are found
	check(t, s.Append(b))
	for _, words := range []string{"net ::/0", "net 0.0.0.0/0", "net 2001:db8::/32", "dst net ff00::/8", "src net 2001:db8::/127", "dst node 3",
		"src port 53", "dst port 53", "proto 58", "flow 443", "node 2 and port 443", "dst node 18446744073709551615"} {
		for _, words := range []string{words, "not (" + words + ")"} {
			e, err := filter.Parse(words, nil)
			check(t, err)
			q, got, want := store.Scan{Span: b.Flows[0].Span, Filter: e}, 0, 0
			check(t, s.Flows(t.Context(), q, func(*model.FlowRow) error { got++; return nil }))
			for i := range b.Flows {
				if q.HasFlow(&b.Flows[i]) {
					want++
				}
			}
			if got != want {
				t.Errorf("%q selects %d rows, want %d", words, got, want)
			}
		}
	}
}

func testTidy(t *testing.T, servers []*clickhousetest.Server) {
	const batches = 1500 // 150 s
	address, _ := clickhousetest.NewURL(servers...)
	s := open(t, address, clickhouse.Options{FlushEvery: time.Hour})
	fill(t, s, 0, batches/2)
	check(t, s.Flush(t.Context()))
	fill(t, s, batches/2, batches)
	incident := model.Span{Start: storetest.Start.Add(-50 * time.Second), End: storetest.Start.Add(-49 * time.Second)}
	check(t, s.PutIncident(storetest.Incident("1", incident)))
	if rows := expectSample(t, s, batches, 10*time.Second); rows > batches*flowsInBatch/20 {
		t.Errorf("the server added the rows up to only %d", rows)
	}
	before := batches*flowsInBatch + 1
	for _, age := range []time.Duration{0, 3 * time.Hour, 30 * time.Hour} {
		check(t, s.TidyLater(t.Context(), age, clickhouse.Retention{}))
		rows := expectSample(t, s, batches, 0)
		if rows >= before || age == 0 && rows != batches*flowsInBatch {
			t.Errorf("after %v there are %d rows, and before there were %d", age, rows, before)
		}
		before = rows
		fine, near := 0, store.Scan{Span: model.Span{Start: storetest.Start, End: storetest.Start.Add(10 * time.Second)}}
		check(t, s.Flows(t.Context(), near, func(*model.FlowRow) error { fine++; return nil }))
		if fine != 100*flowsInBatch {
			t.Errorf("after %v, %d rows are left near the incident", age, fine)
		}
	}

	check(t, s.TidyLater(t.Context(), 30*time.Hour, clickhouse.Retention{MaxBytes: 1000}))
	expectSample(t, s, 0, 0)
	_, err := s.Incident(t.Context(), "1")
	check(t, err)
	fill(t, s, 0, 1)
	check(t, s.Flush(t.Context()))
	check(t, s.TidyLater(t.Context(), 31*24*time.Hour, clickhouse.Retention{}))
	expectSample(t, s, 0, 0)
	if info, err := s.Info(t.Context()); err != nil || info.Span != (model.Span{}) {
		t.Errorf("after retention, Info = %+v, %v", info, err)
	}
	if _, err := s.Incident(t.Context(), "1"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("after retention, the incident gave %v", err)
	}
}

func testAccess(t *testing.T, servers []*clickhousetest.Server) {
	front := httptest.NewUnstartedServer(proxyTo(servers[0], nil))
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	ca, password := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "password")
	check(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	check(t, os.WriteFile(password, []byte(clickhousetest.Password+"\n"), 0o600))
	host := front.Listener.Addr().String()
	for address, want := range map[string]string{
		"clickhouses://hop:" + url.PathEscape(clickhousetest.Password) + "@" + host + "/access?ca=" + ca: "",
		"clickhouses://hop@" + host + "/access?ca=" + ca + "&password_file=" + password:                  "",
		"clickhouses://hop:secret@" + host + "/access?ca=" + ca:                                          "password",
		"clickhouses://hop:secret@" + host + "/access":                                                   "certificate",
		"http://hop:secret@" + host:                                                                      "must read clickhouse://",
		"clickhouse://hop:secret@" + host + "/a;b":                                                       "letters, digits",
		"clickhouse://hop:secret@" + host + "," + host + "/a":                                            "twice",
		"clickhouse://hop:secret@" + host + "/a?ca=x":                                                    "clickhouses://",
		"clickhouse://hop:secret@" + host + "/a?sever=x":                                                 "not an option",
		"clickhouse://hop:secret?@" + host + "/a":                                                        "%3F",
	} {
		s, err := clickhouse.Open(t.Context(), address, clickhouse.Options{Patient: true})
		if err == nil {
			fill(t, s, 0, 1)
			err = errors.Join(s.Flush(t.Context()), s.Close())
		}
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s gave %v, want %q and no password", address, err, want)
		}
	}
}

func testNewerSchema(t *testing.T, servers []*clickhousetest.Server) {
	address, database := clickhousetest.NewURL(servers[0])
	open(t, address, clickhouse.Options{})
	servers[0].Query(t, "INSERT INTO "+database+".schema_version VALUES (99)")
	if err := refusal(t, address); !strings.Contains(err.Error(), "newer hopsight") {
		t.Errorf("a newer schema gave %v", err)
	}
}

func testReadingBack(t *testing.T, servers []*clickhousetest.Server) {
	address, _ := clickhousetest.NewURL(servers...)
	s := open(t, address, clickhouse.Options{Name: "one"})
	s.SetShare(clickhouse.Share{Member: 7, View: []uint64{7, 8}})
	fill(t, s, 0, 10)
	check(t, s.Flush(t.Context()))
	newest, err := s.Newest(t.Context(), model.Span{Start: storetest.Start, End: storetest.Start.Add(time.Hour)})
	check(t, err)
	if r := newest["one"]; r.Clock.End != storetest.Batch(9).Now || r.Began != storetest.Batch(0).Now || r.Last || !reflect.DeepEqual(r.View, []uint64{7, 8}) {
		t.Errorf("the newest receipt is %+v", r)
	}
	ticks, err := s.Ticks(t.Context(), model.Span{Start: storetest.Batch(3).Now, End: storetest.Batch(8).Now})
	if err != nil || len(ticks) != 5 {
		t.Fatalf("%d ticks, %v", len(ticks), err)
	}
	for i, tick := range ticks {
		want := storetest.Batch(3 + i)
		if !reflect.DeepEqual(tick.Ports, want.Ports) || tick.Now != want.Now || tick.Flows[5].Bytes != want.Flows[5].Bytes || len(tick.Events) != len(want.Events) {
			t.Errorf("tick %d is not as it was written", i)
		}
	}
	for _, value := range []string{"old", "new\x00'"} {
		check(t, s.Remember(t.Context(), "a/'", []byte(value)))
	}
	if got, err := s.Recall(t.Context(), "a/"); err != nil || len(got) != 1 || got["a/'"] != "new\x00'" {
		t.Errorf("Recall = %q, %v", got, err)
	}
}
