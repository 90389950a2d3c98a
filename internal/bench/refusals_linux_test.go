package bench_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/ingest/source"
)

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	check(t, err, w.Close())
	return packed.Bytes()
}

// endless repeats its data until a reader has had far more than it needs to refuse it.
type endless struct {
	data []byte
	read int
}

const patience = 1 << 20

func (e *endless) Read(p []byte) (int, error) {
	if e.read > patience {
		return 0, io.EOF
	}
	n := copy(p, e.data[e.read%len(e.data):])
	e.read += n
	return n, nil
}

func TestFilesWithoutBoundAreRefused(t *testing.T) {
	var header bytes.Buffer
	check(t, source.NewWriter(&header).Flush())
	capture, huge := file(t, "empty.pcap", header.String()), file(t, "huge", "")
	check(t, os.Truncate(huge, 1<<40)) // sparse
	nested := strings.Repeat("[", 200_000)
	laughs := "a0: &a0 [x]\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [*a%d, *a%[3]d]\n", i, i, i-1)
	}
	zeros := gzipped(t, make([]byte, 1<<20))
	for _, c := range []struct {
		name, want string
		args       []string
		first      []byte // on standard input, before zeros without end
	}{
		{"a terabyte of config", "limit", []string{"analyze", capture, "--config", huge}, nil},
		{"a terabyte of scenario", "limit", []string{"sim", huge, "--out", t.TempDir()}, nil},
		{"a terabyte of SONiC config", "limit", []string{"sonic", "check", huge}, nil},
		{"a terabyte of topology", "huge", []string{"plan", "--topology", huge, "--demands", huge}, nil},
		{"a terabyte that is no capture", "not a pcap", []string{"analyze", huge}, nil},
		{"nested YAML", "depth", []string{"analyze", capture, "--config", file(t, "nested.yaml", "slos: "+nested)}, nil},
		{"YAML aliases that double", "laughs.yaml", []string{"analyze", capture, "--config", file(t, "laughs.yaml", laughs)}, nil},
		{"nested JSON", "depth", []string{"sonic", "check", file(t, "db.json", `{"ACL_RULE":`+nested)}, nil},
		{"a nested filter", "filter", []string{"flows", "--read", capture, "--filter", strings.Repeat("(", 100_000)}, nil},
		{"gzip inside gzip", "compressed twice", []string{"analyze", file(t, "twice.gz", string(gzipped(t, zeros)))}, nil},
		{"endless gzip", "not a pcap", []string{"analyze", "-"}, zeros},
		{"endless gzip after a pcap header", "zeros where a packet", []string{"analyze", "-"}, gzipped(t, header.Bytes())},
		{"a packet of 4 GB", "over the limit", []string{"analyze", "-"}, gzipped(t, append(header.Bytes(), bytes.Repeat([]byte{0xfe}, 16)...))},
	} {
		var stderr strings.Builder
		rest := &endless{data: zeros}
		code := cli.Run(context.Background(), c.args, io.MultiReader(bytes.NewReader(c.first), rest), io.Discard, &stderr)
		if text := stderr.String(); code != 2 || !strings.Contains(text, c.want) || len(text) > 1000 || rest.read > patience {
			t.Errorf("%s: exit %d after %d bytes, saying %.1000s", c.name, code, rest.read, text)
		}
	}
}

func TestRequestsWithoutBoundAreRefused(t *testing.T) {
	t.Parallel() // it mostly waits
	c := serve(t)
	address := strings.TrimPrefix(c.URL, "http://")
	open := func(request string) net.Conn {
		conn, err := net.Dial("tcp", address)
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		go func() { _, _ = io.WriteString(conn, request) }() // the answer may come first
		return conn
	}
	var slow []net.Conn
	for range 100 {
		slow = append(slow, open("GET /api/v1/status HTTP/1.1\r\nHost: loc"))
	}
	const host = " HTTP/1.1\r\nHost: localhost\r\n"
	for name, c := range map[string]struct {
		request string
		want    int
	}{
		"a question among slow clients": {"GET /api/v1/status" + host + "\r\n", http.StatusOK},
		"long headers":                  {"GET /api/v1/status" + host + "X: " + strings.Repeat("x", 80_000) + "\r\n\r\n", http.StatusRequestHeaderFieldsTooLarge},
		"a nested filter":               {"GET /api/v1/flows?filter=" + url.QueryEscape(strings.Repeat("(", 10_000)) + host + "\r\n", http.StatusBadRequest},
		"a terabyte of body": {
			"POST /api/v1/session" + host + "Content-Type: application/json\r\nContent-Length: 1000000000000\r\n\r\n" + `{"token":"` + strings.Repeat("x", 20_000),
			http.StatusBadRequest,
		},
	} {
		response, err := http.ReadResponse(bufio.NewReader(open(c.request)), nil)
		check(t, err)
		if check(t, response.Body.Close()); response.StatusCode != c.want {
			t.Errorf("%s gets %s", name, response.Status)
		}
	}
	for _, conn := range slow {
		if _, err := io.ReadAll(conn); err != nil {
			t.Fatalf("a client that never ends its headers is not sent away: %v", err)
		}
	}
}
