package source

import (
	"io"

	"github.com/hopsight/hopsight/internal/prefetch"
)

const (
	// aheadChunks keeps the reader a few milliseconds in front.
	aheadChunks = 8
	// margin is room before a chunk's bytes for the start of a record that the chunk before it cut.
	margin = 16 << 10
	// maxAhead is the most inputs that are read ahead, at 2 MB each.
	maxAhead = 16
)

// ReadAhead has the inputs read, and decompressed, on other goroutines from
// now until Close. It leaves out pipes, on which Close could wait for ever.
func (r *Reader) ReadAhead() {
	for _, in := range r.inputs[:min(len(r.inputs), maxAhead)] {
		if in.info != nil && in.info.Mode().IsRegular() && in.buf.err == nil && in.buf.ahead == nil {
			in.buf.ahead = readAhead(in.buf.r)
		}
	}
}

// expect sends for the bytes of a record that is some way off, since another core wrote them.
func (b *buffer) expect() {
	const lead, headers = 2048, 192
	prefetch.Span(b.data, b.start+lead, headers)
}

// chunk is a margin and some bytes of the stream, and the error that came after them.
type chunk struct {
	data []byte
	err  error
}

// ahead reads a stream in chunks, before they are asked for.
type ahead struct {
	full  chan chunk
	empty chan []byte
	// lent is the chunk that join last returned, or nil.
	lent []byte
	// long holds a record that is too long for a margin.
	long []byte
}

func readAhead(r io.Reader) *ahead {
	a := &ahead{full: make(chan chunk, aheadChunks), empty: make(chan []byte, aheadChunks)}
	for range aheadChunks {
		a.empty <- nil // made when it is first needed
	}
	go func() {
		defer close(a.full)
		for data := range a.empty {
			if data == nil {
				data = make([]byte, margin+bufferSize)
			}
			// A decompressor gives a little at a time.
			data, end, err := data[:cap(data)], margin, error(nil)
			for end < len(data) && err == nil {
				var got int
				got, err = r.Read(data[end:])
				end += got
			}
			if a.full <- (chunk{data[:end], err}); err != nil {
				return
			}
		}
	}()
	return a
}

// join returns rest, the end of what it last returned, with the next chunk after
// it. It must not be called again after an error.
func (a *ahead) join(rest []byte) (joined []byte, err error) {
	next, spent := <-a.full, a.lent
	if len(rest) <= margin {
		joined, a.lent = next.data[margin-len(rest):], next.data
		copy(joined, rest)
	} else {
		a.long = append(append(a.long[:0], rest...), next.data[margin:]...)
		joined, a.lent = a.long, nil
		a.empty <- next.data
	}
	if spent != nil {
		a.empty <- spent
	}
	return joined, next.err
}

// stop returns once the stream is no longer being read.
func (a *ahead) stop() {
	close(a.empty)
	for range a.full {
		continue
	}
}
