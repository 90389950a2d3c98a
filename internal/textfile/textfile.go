// Package textfile reads text however an editor saved it: UTF-8 or UTF-16,
// with or without a byte order mark, and with any line ending.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hopsight/hopsight/internal/model"
)

// NewReader returns r's text as UTF-8 with no byte order mark, and with each
// line ended by LF. Bytes that are not valid UTF-8 pass through.
func NewReader(r io.Reader) io.Reader {
	in := bufio.NewReader(r)
	head, _ := in.Peek(4) // a read error comes back on the next read
	var plain transform.Transformer = transform.Nop
	if len(head) == 4 {
		// Text that starts in ASCII shows UTF-16 by its zero bytes.
		switch [4]bool{head[0] == 0, head[1] == 0, head[2] == 0, head[3] == 0} {
		case [4]bool{false, true, false, true}:
			plain = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
		case [4]bool{true, false, true, false}:
			plain = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
		}
	}
	return &lineEnds{r: transform.NewReader(in, unicode.BOMOverride(plain))}
}

// lineEnds turns CRLF and a lone CR into LF.
type lineEnds struct {
	r       io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	out := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			out = append(out, '\n')
		case c != '\n' || !l.afterCR:
			out = append(out, c)
		}
		l.afterCR = c == '\r'
	}
	return len(out), err
}

// Clean does to data what NewReader does to a stream.
func Clean(data []byte) []byte {
	text, _ := io.ReadAll(NewReader(bytes.NewReader(data))) // the decoders replace bad input, and never fail
	return text
}

// ReadFile returns a file's bytes, or an error if it has more than limit.
// Errors start with the path.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, PathError(path, err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, PathError(path, err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s: larger than the limit of %s", path, model.FormatBytes(float64(limit)))
	}
	return data, nil
}

// PathError gives "path: cause", without the name of the system call.
func PathError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
