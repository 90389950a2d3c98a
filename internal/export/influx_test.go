package export_test

import (
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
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
	eventually(t, "all are written", func() bool { return db.total(database, "count", "SELECT count(dstts) FROM int_telemetry") == 120 })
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
