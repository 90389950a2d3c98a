package clickhouse

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	dialTimeout = 5 * time.Second
	// requestTimeout is for what is small. A scan lasts as long as its caller allows.
	requestTimeout = 30 * time.Second
	maxErrorBytes  = 600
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
}

// Error is a failure of one server.
type Error struct {
	Host string
	// Refused says that the server, or its certificate, was the trouble, and not the way to it.
	Refused bool
	Err     error
}

func (e *Error) Error() string {
	if e.Refused {
		return fmt.Sprintf("ClickHouse at %s: %v", e.Host, e.Err)
	}
	return fmt.Sprintf("ClickHouse at %s does not answer: %v", e.Host, e.Err)
}

func (e *Error) Unwrap() []error { return []error{e.Err, store.ErrUnavailable} }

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
}

func (s *shard) post(ctx context.Context, r request) (io.ReadCloser, error) {
	sql, params := strings.ReplaceAll(r.sql, "{db}", "`"+s.address.database+"`"), url.Values{}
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
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, s.failure(ctx, err)
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		text := serverText(resp.Body)
		if strings.HasPrefix(text, "Code: 60") || strings.HasPrefix(text, "Code: 81") {
			s.ready.Store(false) // a table or the database has gone
		}
		return nil, &Error{s.host, resp.StatusCode <= http.StatusInternalServerError, fmt.Errorf("%s: %s", resp.Status, text)}
	}
	return resp.Body, nil
}

func (s *shard) failure(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL, which holds the statement
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return &Error{s.host, untrusted || errors.Is(err, http.ErrSchemeMismatch), err}
}

func serverText(r io.Reader) string {
	text, _ := io.ReadAll(io.LimitReader(r, maxErrorBytes)) // any part of it helps
	return model.Printable(strings.Join(strings.Fields(string(text)), " "))
}

// exec runs a statement that gives no rows.
func (s *shard) exec(ctx context.Context, r request) error {
	body, err := s.post(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	switch text, err := io.ReadAll(io.LimitReader(body, maxErrorBytes)); {
	case err != nil:
		return s.failure(ctx, err)
	case len(bytes.TrimSpace(text)) > 0:
		return &Error{s.host, true, errors.New(serverText(bytes.NewReader(text)))}
	}
	return nil
}

// query calls each for every block of a SELECT's answer, which must have b's columns.
func (s *shard) query(ctx context.Context, r request, b *block, each func() error) error {
	r.sql += " FORMAT Native"
	body, err := s.post(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	for in := bufio.NewReaderSize(body, 64<<10); ; {
		switch more, err := b.readFrom(in); {
		case errors.Is(err, errAnswer):
			return &Error{s.host, true, err}
		case err != nil:
			return s.failure(ctx, err)
		case !more:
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
