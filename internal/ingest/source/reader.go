// Package source reads packet captures as a stream of frames, and writes them.
package source

import (
	"errors"
	"io"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// Reader gives the frames of one or more inputs, merged by time. Within one
// input, frames keep their order whatever their times.
type Reader struct {
	inputs []*input
	// live holds the inputs that have not ended, each with its next frame read.
	live []*input
	// last gave the frame that the caller holds, and is read on the next call.
	last    *input
	started bool
}

// Open opens pcap and pcapng files, plain or compressed with gzip or zstd, and
// files that hold one sFlow datagram. The path "-" is stdin. Warn may be nil.
func Open(paths []string, stdin io.Reader, warn func(string)) (*Reader, error) {
	if warn == nil {
		warn = func(string) {}
	}
	if i := slices.Index(paths, "-"); i >= 0 && slices.Contains(paths[i+1:], "-") {
		return nil, errors.New("standard input (-) can be read only once")
	}
	r := &Reader{}
	for _, path := range paths {
		in, err := openInput(path, stdin, warn)
		if err != nil {
			return nil, errors.Join(err, r.Close())
		}
		// A file read twice would double every rate and count.
		if twin := slices.IndexFunc(r.inputs, in.sameFile); twin >= 0 {
			warn(path + ": the same file as " + r.inputs[twin].name + ": reading it once")
			_ = in.close()
			continue
		}
		r.inputs = append(r.inputs, in)
	}
	return r, nil
}

// Next returns the next frame, which is valid until the next call, or io.EOF.
// An input that is cut off or damaged gives a warning and ends there.
func (r *Reader) Next() (*model.Frame, error) {
	if err := r.refill(); err != nil {
		return nil, err
	}
	if len(r.live) == 0 {
		return nil, io.EOF
	}
	r.last = r.live[0]
	for _, in := range r.live[1:] {
		if in.frame.Time < r.last.frame.Time {
			r.last = in
		}
	}
	return &r.last.frame, nil
}

func (r *Reader) refill() error {
	if !r.started {
		r.started, r.live = true, slices.Clone(r.inputs)
		for _, in := range r.inputs {
			if err := r.advance(in); err != nil {
				return err
			}
		}
	}
	if in := r.last; in != nil {
		r.last = nil
		return r.advance(in)
	}
	return nil
}

func (r *Reader) advance(in *input) error {
	more, err := in.next()
	if !more {
		r.live = slices.DeleteFunc(r.live, func(other *input) bool { return other == in })
	}
	return err
}

// Name returns the input that gave the latest frame.
func (r *Reader) Name() string {
	if r.last == nil {
		return ""
	}
	return r.last.name
}

// Close closes every input but stdin.
func (r *Reader) Close() error {
	var errs []error
	for _, in := range r.inputs {
		errs = append(errs, in.close())
	}
	*r = Reader{started: true}
	return errors.Join(errs...)
}
