package clickhouse

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	// requestTimeout is for what is small. A scan lasts as long as its caller allows.
	requestTimeout = 30 * time.Second
)

// shard is one server, spoken to over HTTP: the one protocol that old and new
// releases have in common.
type shard struct {
	host    string
	address *address
	client  *http.Client
	// ready says that the schema is known to be there.
	ready     atomic.Bool
	preparing sync.Mutex
	held      heldSpan
	// settings go with every request, and undo what the user's profile has that would do harm.
	settings atomic.Pointer[url.Values]
}

func newShards(a *address) []*shard {
	client := &http.Client{
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: a.tls, TLSHandshakeTimeout: dialTimeout,
			// Less than the server's keep-alive, so that no request meets a connection as it closes.
			IdleConnTimeout: 2 * time.Second, MaxIdleConnsPerHost: 8, DisableCompression: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var shards []*shard
	for _, host := range a.hosts {
		shards = append(shards, &shard{host: host, address: a, client: client})
	}
	return shards
}

// request is one statement. In its text, {db} stands for the database.
type request struct {
	sql string
	// id, if set, makes the server refuse it while another with that id runs.
	id   string
	data []byte
	// reads says that it changes nothing, and plain that it goes without our settings.
	reads, plain bool
}

func (s *shard) post(ctx context.Context, r request) (io.ReadCloser, error) {
	sql, params := strings.ReplaceAll(r.sql, "{db}", "`"+s.address.database+"`"), url.Values{}
	if settings := s.settings.Load(); settings != nil && !r.plain {
		maps.Copy(params, *settings)
	}
	if r.id != "" {
		params.Set("query_id", r.id)
	}
	body := []byte(sql)
	if r.data != nil {
		params.Set("query", sql)
		body = r.data
	}
	target := url.URL{Scheme: "http", Host: s.host, Path: "/", RawQuery: params.Encode()}
	if s.address.tls != nil {
		target.Scheme = "https"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, &Error{s.host, true, err}
	}
	if a := s.address; a.user != "" || a.password != "" {
		req.SetBasicAuth(cmp.Or(a.user, "default"), a.password)
	}
	if r.reads && r.id == "" {
		// This sends no header. It has net/http ask again if a kept connection closes under the request.
		req.Header["Idempotency-Key"] = nil
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, s.failure(ctx, err)
	}
	// A server that sends its progress in headers has said 200 before it fails.
	if resp.StatusCode != http.StatusOK || cmp.Or(resp.Header.Get("X-ClickHouse-Exception-Code"), "0") != "0" {
		defer resp.Body.Close()
		return nil, s.objection(resp.StatusCode, serverText(resp.Body))
	}
	return resp.Body, nil
}

// exec runs a statement that gives no rows.
func (s *shard) exec(ctx context.Context, r request) error {
	body, err := s.post(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	// A server may cut the connection after an error's text.
	switch text, err := io.ReadAll(io.LimitReader(body, maxErrorBytes)); {
	case len(bytes.TrimSpace(text)) > 0:
		return s.objection(http.StatusOK, serverText(bytes.NewReader(text)))
	case err != nil:
		return s.failure(ctx, err)
	}
	return nil
}

// query calls each for every block of a SELECT's answer, which must have b's columns.
func (s *shard) query(ctx context.Context, r request, b *block, each func() error) error {
	r.sql, r.reads = r.sql+" FORMAT Native", true
	body, err := s.post(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	answer := &tail{Reader: body}
	for in := bufio.NewReaderSize(answer, 64<<10); ; {
		if more, err := b.readFrom(in); err != nil {
			return s.brokenOff(ctx, answer, err)
		} else if !more {
			return nil
		}
		if err := each(); err != nil {
			return err
		}
	}
}

// rowsOf returns all of a small answer.
func rowsOf[T any](ctx context.Context, s *shard, r request, fields func(*block, *T)) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var rows []T
	b := newBlock(fields)
	err := s.query(ctx, r, b, func() error {
		for range b.rows {
			var row T
			fields(b.startRow(), &row)
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// numbers returns an answer that is one column of UInt64.
func (s *shard) numbers(ctx context.Context, r request) ([]uint64, error) {
	return rowsOf(ctx, s, r, func(b *block, n *uint64) { number(b, "n", key, n) })
}

// number returns the first of them, or zero.
func (s *shard) number(ctx context.Context, r request) (uint64, error) {
	all, err := s.numbers(ctx, r)
	if len(all) == 0 {
		return 0, err
	}
	return all[0], err
}

// onEach works on the shards at once. One failure fails the whole: half an
// answer would pass for all of it.
func onEach(ctx context.Context, shards []*shard, work func(context.Context, *shard) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var all sync.WaitGroup
	var once sync.Once
	var first error
	for _, s := range shards {
		all.Go(func() {
			err := s.prepare(ctx)
			if err == nil {
				err = work(ctx, s)
			}
			if err != nil {
				once.Do(func() { first = err; cancel() })
			}
		})
	}
	all.Wait()
	return first
}

// quote writes any bytes as a string, with no character that SQL could act on.
func quote(text string) string { return fmt.Sprintf("unhex('%x')", text) }
