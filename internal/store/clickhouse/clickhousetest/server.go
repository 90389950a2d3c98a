// Package clickhousetest runs real ClickHouse servers for tests: small, on
// loopback, and gone when the test ends.
package clickhousetest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/testenv"
)

// Accounts besides the default one. Only User has a password.
const (
	User     = "hop"
	Password = "p@ss/w:rd"
	// Limited's queries stop after 10,000 rows, and give no error.
	Limited = "limited"
)

const serverConfig = `<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>%s</listen_host><http_port>%s</http_port>
<path>%s/data/</path><users_config>users.xml</users_config><default_profile>default</default_profile>
<mark_cache_size>67108864</mark_cache_size><uncompressed_cache_size>0</uncompressed_cache_size><timezone>UTC</timezone>
</yandex>`

const usersConfig = `<yandex>
<profiles><default><max_threads>2</max_threads><background_pool_size>2</background_pool_size>
<background_schedule_pool_size>1</background_schedule_pool_size><max_memory_usage>4000000000</max_memory_usage></default>
<limited><max_rows_to_read>10000</max_rows_to_read><read_overflow_mode>break</read_overflow_mode></limited></profiles>
<quotas><default/></quotas>
<users>
<default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></default>
<` + User + `><password>` + Password + `</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></` + User + `>
<` + Limited + `><password/><networks><ip>127.0.0.1</ip></networks><profile>limited</profile><quota>default</quota></` + Limited + `>
</users>
</yandex>`

// Server is one ClickHouse process.
type Server struct {
	// Host is its HTTP address.
	Host         string
	program, dir string
	process      *exec.Cmd
}

// Start returns servers that answer, or skips the test if ClickHouse is not installed.
func Start(t testing.TB, n int) []*Server {
	t.Helper()
	program, err := exec.LookPath("clickhouse-server")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/clickhouse-server") // Debian's, which is not on a user's PATH
	}
	if err != nil {
		program = testenv.Program(t, "clickhouse-server")
	}
	var all []*Server
	for range n {
		s := &Server{Host: testenv.FreeAddr(t), program: program, dir: newFolder(t)}
		host, port, _ := net.SplitHostPort(s.Host)
		for name, text := range map[string]string{"config.xml": fmt.Sprintf(serverConfig, host, port, s.dir), "users.xml": usersConfig} {
			if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		t.Cleanup(s.Kill)
		s.Restart(t)
		all = append(all, s)
	}
	return all
}

// Restart starts a server that was killed, on the same port and data.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	s.process = exec.Command(s.program, "--config-file="+filepath.Join(s.dir, "config.xml"))
	s.process.Dir, s.process.Stdout, s.process.Stderr = s.dir, log, log
	s.process.Env = append(os.Environ(), "CLICKHOUSE_WATCHDOG_ENABLE=0")
	if err := s.process.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if _, err := s.ask("SELECT 1"); err == nil {
			return
		} else if time.Now().After(deadline) {
			text, _ := os.ReadFile(log.Name())
			t.Fatalf("ClickHouse did not start: %v\n%s", err, text)
		}
	}
}

// Kill ends the server with no warning.
func (s *Server) Kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	s.process = nil
}

// CPUTime returns what the server has used so far, or 0 where there is no /proc.
func (s *Server) CPUTime() time.Duration {
	const userField, tick = 11, 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.process.Process.Pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < userField+2 {
		return 0
	}
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[userField+1])
	return time.Duration(user+system) * tick
}

// Query returns a statement's answer as tab-separated text.
func (s *Server) Query(t testing.TB, sql string) string {
	t.Helper()
	text, err := s.ask(sql)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return text
}

func (s *Server) ask(sql string) (string, error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Minute}
	resp, err := client.Post("http://"+s.Host, "text/plain", strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, text)
	}
	return strings.TrimSpace(string(text)), err
}

var databases atomic.Int64

// NewURL returns the URL of a database that no test has used, and its name.
func NewURL(servers ...*Server) (url, database string) {
	var hosts []string
	for _, s := range servers {
		hosts = append(hosts, s.Host)
	}
	database = fmt.Sprint("test", databases.Add(1))
	return "clickhouse://" + strings.Join(hosts, ",") + "/" + database, database
}
