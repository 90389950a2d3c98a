// Package source reads packet captures as a stream of frames, and writes them.
package source

import (
	"cmp"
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
	var err error
	if in := r.last; in != nil {
		if err = in.next(); err != nil {
			err = r.end(in, err)
		} else if in.buf.ahead != nil {
			in.buf.expect()
		}
	} else if !r.started {
		err = r.start()
	}
	if err != nil || len(r.live) == 0 {
		r.last = nil
		return nil, cmp.Or(err, io.EOF)
	}
	first := r.live[0]
	for i := 1; i < len(r.live); i++ {
		if in := r.live[i]; in.frame.Time < first.frame.Time {
			first = in
		}
	}
	r.last = first
	return &first.frame, nil
}

// start reads the first frame of each input.
func (r *Reader) start() error {
	r.started, r.live = true, slices.Clone(r.inputs)
	for _, in := range r.inputs {
		if err := in.next(); err != nil {
			if err = r.end(in, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// end leaves an input that gave no frame, and returns an error if the others must stop too.
func (r *Reader) end(in *input, cause error) error {
	r.live = slices.DeleteFunc(r.live, func(other *input) bool { return other == in })
	return in.explain(cause)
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
