package export_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export/influx"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/server"
)

func TestAReloadMendsAWrongPasswordAndLosesNothing(t *testing.T) {
	t.Parallel()
	// The server also takes less at a time than a batch holds.
	db := startInflux(t, "auth-enabled = true\nmax-body-size = 4000")
	db.query("", "CREATE USER ops WITH PASSWORD 'right pass:wörd' WITH ALL PRIVILEGES")
	db.login = url.Values{"u": {"ops"}, "p": {"right pass:wörd"}}
	password := writeFile(t, "wrong-secret\n")
	const database = `our "db", one`
	cfg := parseConfig(t, "influxdb: {url: %q, database: %q, username: ops, password_file: %q, geant: true}", db.url(), database, password)
	var log logBuffer
	s := collect(t, server.Options{Config: cfg, Log: slog.New(slog.NewTextHandler(&log, nil))})
	reload := func() error { return s.Reload(func() (*config.Config, error) { return cfg, nil }) }

	sendPackets(t, s, 0, 100)
	said := shows(t, s, "/api/v1/doctor", "401 Unauthorized")
	check(t, os.Remove(password))
	if err := reload(); err == nil || !strings.Contains(err.Error(), password) {
		t.Errorf("a reload with no password file: %v", err)
	}
	check(t, os.WriteFile(password, []byte("\ufeffright pass:wörd\r\n"), 0o600))
	check(t, reload())
	sendPackets(t, s, 100, 120)
	db.reaches(120, database, "count", "SELECT count(dstts) FROM int_telemetry")
	if said += log.String(); strings.Contains(said, "wrong-secret") || strings.Contains(said, "right pass") {
		t.Errorf("a password shows in:\n%s", said)
	}
}

func TestInfluxDBTakesAnyName(t *testing.T) {
	t.Parallel()
	db := startInflux(t, "")
	db.query("", "CREATE DATABASE hopsight")
	response, err := http.Post(db.url()+"/write?db=hopsight", "", strings.NewReader("typed n=1i 1"))
	check(t, err)
	check(t, response.Body.Close())
	target, err := influx.NewDatabase(config.InfluxDB{Endpoint: config.Endpoint{URL: db.url()}})
	check(t, err)
	w := influx.NewWriter(target, slog.New(slog.DiscardHandler), nil)

	names := []struct{ given, tag, text string }{
		{`a b,c=d "e"`, `a b,c=d "e"`, `a b,c=d "e"`},
		{`ends\`, `ends/`, `ends\`},
		{`\"\,`, `/"/,`, `\"\,`},
		{"two\nlines x=1 1", "two lines x=1 1", "two lines x=1 1"},
		{"Genève\xff", "Genève\ufffd", "Genève\ufffd"},
		{strings.Repeat("🙂", 70000), strings.Repeat("🙂", 500), strings.Repeat("🙂", 7000)},
	}
	var l influx.Line
	for i, name := range names {
		w.Write(l.Series("names").Tag("name", name.given).Text("text", name.given), model.Time(i+1))
	}
	w.Write(l.Series("typed").Text("n", "no integer"), 2)
	w.Advance(1e10)
	eventually(t, "the batch is sent", func() bool { return w.Stats().Waiting == 0 })
	w.Close()

	rows := db.query("hopsight", "SELECT * FROM names")
	if s := w.Stats(); len(rows) != len(names) || s.Sent != uint64(len(names)) || s.Refused != 1 || !strings.Contains(s.LastRefusal, "field type conflict") {
		t.Fatalf("%d points are there, and %+v", len(rows), s)
	}
	for i, name := range names {
		if rows[i]["name"] != name.tag || rows[i]["text"] != name.text {
			t.Errorf("%.40q came back as %.40q and %.40q", name.given, rows[i]["name"], rows[i]["text"])
		}
	}
}

// The answers of releases that Debian lacks are as their source has them.
func TestWhatEachAnswerOfInfluxDBLeadsTo(t *testing.T) {
	t.Parallel()
	const points = 3
	var closing sync.WaitGroup // each goes on trying for a while
	defer closing.Wait()
	for name, c := range map[string]struct {
		code          int
		body          string
		sent, refused uint64
	}{
		"2: a partial write":     {422, `{"code":"unprocessable entity","message":"failure writing points to database: partial write: field type conflict dropped=1"}`, 2, 1},
		"1.12: a partial write":  {400, `{"error":"partial write: points beyond retention policy dropped=2 for database: net for retention policy: week"}`, 1, 2},
		"2: a bad line":          {400, `{"code":"invalid","message":"unable to parse 'x': missing fields"}`, 0, points},
		"1: queued for a node":   {500, `{"error":"write failed: hinted handoff queue not empty"}`, points, 0},
		"2: no org":              {400, `{"code":"invalid","message":"Please provide either orgID or org"}`, 0, 0},
		"2: its own page":        {200, "<!doctype html><html></html>", 0, 0},
		"2: no such bucket":      {404, `{"code":"not found","message":"bucket \"net\" not found"}`, 0, 0},
		"over a quota":           {429, "", 0, 0},
		"http to a port for TLS": {400, "Client sent an HTTP request to an HTTPS server.\n", 0, 0},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, c.body)
		}))
		// The path is kept out of messages as a secret, and is a word of the answers too.
		target, err := influx.NewDatabase(config.InfluxDB{Endpoint: config.Endpoint{URL: server.URL + "/dropped"}, Bucket: "net"})
		check(t, err)
		w := influx.NewWriter(target, slog.New(slog.DiscardHandler), nil)
		for n := range model.Time(points) {
			w.Write(new(influx.Line).Series("m").Int("n", 1), n)
		}
		w.Advance(1e10)
		eventually(t, "it has been tried", func() bool { s := w.Stats(); return s.Waiting == 0 || s.Failures > 0 })
		if s := w.Stats(); s.Sent != c.sent || s.Refused != c.refused || s.Waiting != points-c.sent-c.refused {
			t.Errorf("%s: %+v", name, s)
		}
		closing.Go(func() { w.Close(); server.Close() })
	}
}
