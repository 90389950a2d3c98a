package clickhouse_test

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
	"github.com/hopsight/hopsight/internal/store/clickhouse/clickhousetest"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

// proxyTo reads a request whole before passing it on. Go's server closes the
// body once the answer begins, and a proxy still reading it cuts the answer off.
func proxyTo(s *clickhousetest.Server, inspect func(*http.Response) error) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Host})
	proxy.ErrorLog, proxy.Transport = log.New(io.Discard, "", 0), &http.Transport{DisableKeepAlives: true}
	proxy.ModifyResponse, proxy.FlushInterval = inspect, -1
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
}

// An insert can succeed and its answer be lost, at any table of a batch.
func testLostAnswers(t *testing.T, servers []*clickhousetest.Server) {
	var inserts, lost atomic.Int64
	proxy := proxyTo(servers[0], func(r *http.Response) error {
		if strings.HasPrefix(r.Request.URL.Query().Get("query"), "INSERT") && inserts.Add(1)%5 == 1 {
			lost.Add(1)
			return errors.New("lost")
		}
		return nil
	})
	front := httptest.NewServer(proxy)
	defer front.Close()
	direct, database := clickhousetest.NewURL(servers[0])
	reader := open(t, direct, clickhouse.Options{})
	servers[0].Query(t, "SYSTEM STOP MERGES "+database+".flows") // or the engine would hide a repeat
	s := open(t, "clickhouse://"+front.Listener.Addr().String()+"/"+database, clickhouse.Options{FlushEvery: time.Hour})
	for n := range 5 {
		fill(t, s, n, n+1)
		eventually(t, "the batch is stored", func() bool { return s.Flush(t.Context()) == nil })
	}
	if expectSample(t, reader, 5, 0); lost.Load() != 6 || inserts.Load() != 30 {
		t.Errorf("%d inserts, of which %d lost their answer; want 30 and 6", inserts.Load(), lost.Load())
	}
}

func testKilled(t *testing.T, servers []*clickhousetest.Server) {
	address, _ := clickhousetest.NewURL(servers...)
	o := clickhouse.Options{Name: "one", Dir: t.TempDir(), FlushEvery: 20 * time.Millisecond, Patient: true}
	s, reader := open(t, address, o), open(t, address, clickhouse.Options{})
	fill(t, s, 0, 10)
	check(t, s.Flush(t.Context()))
	servers[1].Kill()
	err := scanAll(t, reader)
	if !errors.Is(err, store.ErrUnavailable) || !strings.Contains(err.Error(), servers[1].Host) {
		t.Errorf("with a shard down, a scan gave %v", err)
	}
	next := 10
	eventually(t, "several batches are on disk", func() bool {
		fill(t, s, next, next+1)
		next++
		files, _ := filepath.Glob(filepath.Join(o.Dir, "*.batch"))
		return len(files) >= 3 && s.Backlog().Away != nil
	})
	check(t, s.Close())
	s = open(t, address, o) // while it is still away
	fill(t, s, next, next+5)
	servers[1].Restart(t)
	eventually(t, "the spool is sent", func() bool { return s.Flush(t.Context()) == nil })
	expectSample(t, reader, next+5, 0)
	eventually(t, "the spool's files are gone", func() bool { files, _ := os.ReadDir(o.Dir); return len(files) == 0 })
	if s.Backlog().Shed > 0 {
		t.Errorf("the backlog is %+v", s.Backlog())
	}
}

func testSpoolCap(t *testing.T, servers []*clickhousetest.Server) {
	var away atomic.Bool
	front := httptest.NewServer(unless(&away, proxyTo(servers[0], nil)))
	defer front.Close()
	_, database := clickhousetest.NewURL()
	o := clickhouse.Options{Dir: t.TempDir(), SpoolBytes: 20_000, FlushEvery: 5 * time.Millisecond}
	address := "clickhouse://" + front.Listener.Addr().String() + "/" + database
	s := open(t, address, o)
	away.Store(true)
	const batches, recordsInBatch = 20, 5 * flowsInBatch
	for n := range batches {
		fill(t, s, n, n+1)
		_ = s.Flush(t.Context())
	}
	check(t, s.Close())
	b := s.Backlog()
	if b.Shed == 0 || b.Bytes > o.SpoolBytes || b.ShedSpan.Start > storetest.Start.Add(2*storetest.Slot) {
		t.Fatalf("the backlog is %+v", b)
	}
	files, _ := filepath.Glob(filepath.Join(o.Dir, "*-30.batch"))
	check(t, os.WriteFile(files[1], []byte("damaged"), 0o600))
	away.Store(false)
	s = open(t, address, o)
	rows := 0
	check(t, s.Flows(t.Context(), store.Scan{Span: store.Always}, func(*model.FlowRow) error { rows++; return nil }))
	if shed := int(b.Shed + s.Backlog().Shed); s.Backlog().Shed != recordsInBatch || 5*rows+shed != batches*recordsInBatch {
		t.Errorf("%d flow rows were stored and %d records shed, of %d records", rows, shed, batches*recordsInBatch)
	}
}

// refusal returns why even a patient store does not open. One opens if the server is slow to refuse.
func refusal(t *testing.T, address string) (err error) {
	t.Helper()
	eventually(t, "the server is refused", func() bool {
		var s *clickhouse.Store
		if s, err = clickhouse.Open(t.Context(), address, clickhouse.Options{Patient: true}); err == nil {
			check(t, s.Close())
		}
		return err != nil
	})
	return err
}

func scanAll(t *testing.T, s *clickhouse.Store) error {
	return s.Flows(t.Context(), store.Scan{Span: store.Always}, func(*model.FlowRow) error { return nil })
}

func TestAnotherServerIsNotTakenForClickHouse(t *testing.T) {
	for _, page := range []string{"", "<html>Welcome</html>"} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }))
		if err := refusal(t, "clickhouse://"+other.Listener.Addr().String()); !strings.Contains(err.Error(), " answer") {
			t.Errorf("the page %q gave %v", page, err)
		}
		other.Close()
	}
}

// Newer releases' ways of failing are put into a real answer, as their source and their clients describe them.
func testLateErrors(t *testing.T, servers []*clickhousetest.Server) {
	const (
		old    = "Code: 241, e.displayText() = DB::Exception: Memory limit exceeded, e.what() = DB::Exception\n"
		recent = "Code: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)\n"
		framed = "\r\n__exception__\r\nabcdefghijklmnop\r\n" + recent + "73 abcdefghijklmnop\r\n__exception__\r\n"
	)
	type fault struct {
		// halves is how much of the answer comes before the text.
		halves     int
		text, code string
		cut        bool
	}
	var now atomic.Pointer[fault]
	proxy := proxyTo(servers[0], func(r *http.Response) error {
		rows, err := io.ReadAll(r.Body)
		parts := []io.Reader{bytes.NewReader(rows)}
		if f := now.Load(); f != nil && bytes.Contains(rows, []byte("c10")) {
			parts = []io.Reader{bytes.NewReader(rows[:len(rows)*f.halves/2]), strings.NewReader(f.text)}
			if r.Header.Set("X-ClickHouse-Exception-Code", f.code); f.cut {
				parts = append(parts, iotest.ErrReader(io.ErrUnexpectedEOF))
			}
		}
		r.Body, r.ContentLength = io.NopCloser(io.MultiReader(parts...)), -1
		r.Header.Del("Content-Length")
		return err
	})
	front := httptest.NewServer(proxy)
	defer front.Close()
	_, database := clickhousetest.NewURL()
	s := open(t, "clickhouse://"+front.Listener.Addr().String()+"/"+database, clickhouse.Options{})
	fill(t, s, 0, 50)
	expectSample(t, s, 50, 0)
	for _, f := range []fault{{2, old, "", false}, {1, old, "", false}, {0, recent, "241", false}, {2, framed, "", true}, {1, framed, "", true}, {2, "", "", true}} {
		now.Store(&f)
		failure, ok := errors.AsType[*clickhouse.Error](scanAll(t, s))
		if !ok || failure.Refused || f.text != "" && !strings.Contains(failure.Error(), "Memory limit exceeded") {
			t.Errorf("%+v gave %v", f, failure)
		}
	}
}

func testProfile(t *testing.T, servers []*clickhousetest.Server) {
	address, _ := clickhousetest.NewURL(servers[0])
	s := open(t, address, clickhouse.Options{})
	fill(t, s, 0, 2500)
	check(t, s.Flush(t.Context()))
	limited := open(t, strings.Replace(address, "//", "//"+clickhousetest.Limited+"@", 1), clickhouse.Options{})
	if err := scanAll(t, limited); err == nil || !strings.Contains(err.Error(), "Code: 158") {
		t.Errorf("a scan past the user's limit gave %v", err)
	}
}

func testDropped(t *testing.T, servers []*clickhousetest.Server) {
	address, database := clickhousetest.NewURL(servers[0])
	s := open(t, address, clickhouse.Options{})
	for _, sql := range []string{"DROP TABLE " + database + ".flows", "DROP DATABASE " + database} {
		servers[0].Query(t, sql)
		fill(t, s, 0, 1)
		eventually(t, "the batch is stored", func() bool { return s.Flush(t.Context()) == nil })
		expectSample(t, s, 1, 0)
	}
}

// A removal is not synced, so files that were sent long ago can come back.
func testRevivedSpool(t *testing.T, servers []*clickhousetest.Server) {
	var away atomic.Bool
	front := httptest.NewServer(unless(&away, proxyTo(servers[0], nil)))
	defer front.Close()
	_, database := clickhousetest.NewURL()
	address, o := "clickhouse://"+front.Listener.Addr().String()+"/"+database, clickhouse.Options{Dir: t.TempDir()}
	s := open(t, address, o)
	servers[0].Query(t, "SYSTEM STOP MERGES "+database+".flows")
	away.Store(true)
	for n := range 3 {
		fill(t, s, n, n+1)
		_ = s.Flush(t.Context())
	}
	check(t, s.Close())
	away.Store(false)
	revived := t.TempDir()
	check(t, os.CopyFS(revived, os.DirFS(o.Dir)))
	for _, o.Dir = range []string{o.Dir, revived} {
		expectSample(t, open(t, address, o), 3, 0)
	}
}

func unless(away *atomic.Bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			http.Error(w, "away", http.StatusServiceUnavailable)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// Until the engine merges them, the analyzer must not count such rows twice either.
func testTicksStoredTwice(t *testing.T, servers []*clickhousetest.Server) {
	address, database := clickhousetest.NewURL(servers[0])
	s, table := open(t, address, clickhouse.Options{}), database+".flows"
	servers[0].Query(t, "SYSTEM STOP MERGES "+table)
	fill(t, s, 0, 10)
	check(t, s.Flush(t.Context()))
	servers[0].Query(t, "INSERT INTO "+table+" SELECT * FROM "+table+" WHERE seq % 7 < 4")
	ticks, err := s.Ticks(t.Context(), model.Span{Start: storetest.Batch(0).Now, End: storetest.Batch(10).Now})
	if err != nil || len(ticks) != 10 {
		t.Fatalf("%d ticks, %v", len(ticks), err)
	}
	for i, tick := range ticks {
		if !slices.EqualFunc(tick.Flows, storetest.Batch(i).Flows, func(a, b model.FlowRow) bool { return a.Flow == b.Flow && a.Bytes == b.Bytes }) {
			t.Errorf("tick %d has %d flow rows, which are not those written", i, len(tick.Flows))
		}
	}
}

func testGrowingBatches(t *testing.T, servers []*clickhousetest.Server) {
	var away atomic.Bool
	front := httptest.NewServer(unless(&away, proxyTo(servers[0], nil)))
	defer front.Close()
	_, database := clickhousetest.NewURL()
	s := open(t, "clickhouse://"+front.Listener.Addr().String()+"/"+database, clickhouse.Options{Dir: t.TempDir(), FlushEvery: time.Hour})
	away.Store(true)
	for n := range 22 {
		fill(t, s, n, n+1)
		s.Round()
	}
	if b := s.Backlog(); b.Batches != 2+20/5 {
		t.Errorf("after 22 rounds the backlog is %+v", b)
	}
	away.Store(false)
	eventually(t, "the spool is sent", func() bool { return s.Flush(t.Context()) == nil })
	expectSample(t, s, 22, 0)
}
