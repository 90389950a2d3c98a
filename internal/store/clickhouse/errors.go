package clickhouse

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	maxErrorBytes = 600
	// tailBytes holds the longest error that a server ends an answer with.
	tailBytes = 16 << 10
)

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

// exception finds a server's error and its code, as old and new releases write them.
var exception = regexp.MustCompile(`Code: (\d+)(?:\.|, e\.displayText\(\) =) DB::\w*Exception`)

var (
	// A table, or the database, has gone.
	goneCodes = []string{"60", "81"}
	// Out of time, too many queries, a network fault (two), the id still in use,
	// out of memory, too many parts, cancelled, and out of threads.
	passingCodes = []string{"159", "202", "209", "210", "216", "241", "252", "394", "439"}
)

// objection is an error that came in words, from the server or a proxy before it.
func (s *shard) objection(status int, text string) error {
	refused := status <= http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
	if found := exception.FindStringSubmatch(text); found != nil {
		if refused = !slices.Contains(passingCodes, found[1]); slices.Contains(goneCodes, found[1]) {
			s.ready.Store(false)
		}
	}
	if status != http.StatusOK {
		text = fmt.Sprintf("%d %s: %s", status, http.StatusText(status), text)
	}
	return &Error{s.host, refused, errors.New(text)}
}

// tail remembers the end of what was read.
type tail struct {
	io.Reader
	last []byte
}

func (t *tail) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	fresh := p[max(0, n-tailBytes):n]
	t.last = append(append(t.last[:0], t.last[max(0, len(t.last)+len(fresh)-tailBytes):]...), fresh...)
	return n, err
}

// brokenOff explains an answer that stopped making sense. A query that fails
// after its first rows has status 200, and its error follows whatever was sent.
func (s *shard) brokenOff(ctx context.Context, answer *tail, err error) error {
	_, _ = io.CopyN(io.Discard, answer, tailBytes) // err says more than this can
	if at := exception.FindIndex(answer.last); at != nil {
		line, _, _ := bytes.Cut(answer.last[at[0]:], []byte("\n"))
		return s.objection(http.StatusOK, serverText(bytes.NewReader(line)))
	}
	if errors.Is(err, errAnswer) {
		return &Error{s.host, true, err}
	}
	return s.failure(ctx, err)
}

func (s *shard) failure(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the URL, which holds the statement
	}
	s.ready.Store(false) // it may come back as another release, or empty
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return &Error{s.host, untrusted || errors.Is(err, http.ErrSchemeMismatch), err}
}

func serverText(r io.Reader) string {
	text, _ := io.ReadAll(io.LimitReader(r, maxErrorBytes)) // any part of it helps
	return model.Printable(strings.Join(strings.Fields(string(text)), " "))
}
