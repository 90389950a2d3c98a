package source

import (
	"errors"
	"io"
)

const bufferSize = 256 << 10

// buffer hands out runs of a stream's bytes without copying them. It reads no
// further than it must, so frames from a pipe come as they are written.
type buffer struct {
	r          io.Reader
	data       []byte
	start, end int
	offset     int64 // of data[start] in the stream
	err        error
	// ahead reads r, if it is set.
	ahead *ahead
}

func newBuffer(r io.Reader) *buffer { return &buffer{r: r, data: make([]byte, bufferSize)} }

// unread returns the bytes that have come and are not yet consumed.
func (b *buffer) unread() []byte { return b.data[b.start:b.end] }

// peek returns the next n bytes, valid until the next peek. It returns fewer
// only with an error, which is io.EOF only if there are none.
func (b *buffer) peek(n int) ([]byte, error) {
	if b.end-b.start >= n {
		return b.data[b.start : b.start+n : b.start+n], nil
	}
	return b.fill(n)
}

func (b *buffer) fill(n int) ([]byte, error) {
	if b.ahead != nil {
		b.take(n)
	} else {
		b.read(n)
	}
	switch {
	case b.end >= n:
		return b.data[:n:n], nil
	case b.end > 0 && errors.Is(b.err, io.EOF):
		return b.data[:b.end], io.ErrUnexpectedEOF
	}
	return b.data[:b.end], b.err
}

// read and take leave the unread bytes at the start of data: at least n, unless b.err is set.
func (b *buffer) read(n int) {
	rest := b.unread()
	if n > len(b.data) {
		b.data = make([]byte, max(n, 2*len(b.data)))
	}
	b.start, b.end = 0, copy(b.data, rest)
	for b.end < n && b.err == nil {
		var got int
		got, b.err = b.r.Read(b.data[b.end:])
		b.end += got
	}
}

func (b *buffer) take(n int) {
	for b.data = b.unread(); len(b.data) < n && b.err == nil; {
		b.data, b.err = b.ahead.join(b.data)
	}
	b.start, b.end = 0, len(b.data)
}

// consume moves past n bytes that peek returned.
func (b *buffer) consume(n int) {
	b.start += n
	b.offset += int64(n)
}

// Read lets a decompressor take over the stream.
func (b *buffer) Read(p []byte) (int, error) {
	if _, err := b.peek(1); err != nil {
		return 0, err
	}
	n := copy(p, b.data[b.start:b.end])
	b.consume(n)
	return n, nil
}
