package export_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/store/memory"
	"github.com/hopsight/hopsight/internal/testenv"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func get(address string) (string, error) {
	response, err := http.Get(address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func getJSON[T any](t testing.TB, address string) (answer T) {
	t.Helper()
	body, err := get(address)
	check(t, err)
	check(t, json.Unmarshal([]byte(body), &answer))
	return answer
}

// launch runs a server until the test ends or kill is called, and returns once ready answers.
func launch(t testing.TB, ready, program string, args ...string) (kill func()) {
	t.Helper()
	var log logBuffer
	cmd := exec.Command(testenv.Program(t, program), args...)
	cmd.Stdout, cmd.Stderr = &log, &log
	check(t, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(func() {
		if kill(); t.Failed() {
			text := log.String()
			t.Logf("%s ended with:\n%s", program, text[max(0, len(text)-600):])
		}
	})
	eventually(t, program+" is ready", func() bool {
		_, err := get(ready)
		return err == nil
	})
	return kill
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

type influxd struct {
	t            testing.TB
	addr, config string
	login        url.Values
	kill         func()
}

// startInflux starts InfluxDB, with more settings for its http section.
func startInflux(t testing.TB, more string) *influxd {
	db, dir := &influxd{t: t, addr: testenv.FreeAddr(t)}, t.TempDir()
	db.config = writeFile(t, fmt.Sprintf(`reporting-enabled = false
reporting-disabled = true
bind-address = %q
[meta]
dir = "%[2]s/meta"
[data]
dir = "%[2]s/data"
wal-dir = "%[2]s/wal"
[monitor]
store-enabled = false
[http]
bind-address = %q
%s
`, testenv.FreeAddr(t), dir, db.addr, more))
	db.start()
	return db
}

func (db *influxd) url() string { return "http://" + db.addr }

func (db *influxd) start() { db.kill = launch(db.t, db.url()+"/ping", "influxd", "-config", db.config) }

// query returns the rows of an answer, each by column. A database that is not there yet has none.
func (db *influxd) query(database, q string) (rows []map[string]any) {
	db.t.Helper()
	response, err := http.PostForm(db.url()+"/query?"+db.login.Encode(), url.Values{"db": {database}, "q": {q}, "epoch": {"ns"}})
	check(db.t, err)
	defer response.Body.Close()
	var answer struct {
		Error   string
		Results []struct {
			Error  string
			Series []struct {
				Columns []string
				Values  [][]any
			}
		}
	}
	check(db.t, json.NewDecoder(response.Body).Decode(&answer))
	if answer.Error != "" || answer.Results[0].Error != "" && !strings.Contains(answer.Results[0].Error, "database not found") {
		db.t.Fatalf("%s: %+v", q, answer)
	}
	for _, series := range answer.Results[0].Series {
		for _, values := range series.Values {
			row := map[string]any{}
			for i, column := range series.Columns {
				row[column] = values[i]
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// total adds up one column of an answer.
func (db *influxd) total(database, column, q string) (sum float64) {
	db.t.Helper()
	for _, row := range db.query(database, q) {
		n, _ := row[column].(float64)
		sum += n
	}
	return sum
}

// reaches waits until a column adds up to a number.
func (db *influxd) reaches(want float64, database, column, q string) {
	db.t.Helper()
	var got float64
	defer func() {
		if got != want {
			db.t.Errorf("%s: %v, want %v", q, got, want)
		}
	}()
	eventually(db.t, "InfluxDB has it all", func() bool { got = db.total(database, column, q); return got >= want })
}

func parseConfig(t testing.TB, format string, args ...any) *config.Config {
	t.Helper()
	cfg, err := config.Parse("config", fmt.Appendf(nil, format, args...))
	check(t, err)
	return cfg
}

func collect(t testing.TB, o server.Options) *server.Server {
	t.Helper()
	o.Flags, o.UDPOnly = config.Serve{Listen: []string{"127.0.0.1:0"}, HTTP: "127.0.0.1:0"}, true
	if o.Store == nil {
		o.Store = memory.New(memory.DefaultBytes)
	}
	s, err := server.Start(t.Context(), o)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// shows waits until a page of the collector has some text.
func shows(t testing.TB, s *server.Server, path, text string) (body string) {
	t.Helper()
	eventually(t, path+" shows "+text, func() bool {
		body, _ = get(s.URL() + path)
		return strings.Contains(body, text)
	})
	return body
}
