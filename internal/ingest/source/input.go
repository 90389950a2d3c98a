package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/textfile"
)

// container reads one kind of file.
type container interface {
	// next sets all of f but its Number, or returns io.EOF between frames.
	next(f *model.Frame) error
}

// input is one file with the frame that was last read from it.
type input struct {
	name      string
	info      fs.FileInfo // nil for stdin
	buf       *buffer
	container container
	frame     model.Frame
	warn      func(string)
	closers   []io.Closer
}

func openInput(path string, stdin io.Reader, warn func(string)) (*input, error) {
	in := &input{name: path, warn: warn}
	if err := in.open(stdin); err != nil {
		_ = in.close()
		return nil, textfile.PathError(in.name, err)
	}
	return in, nil
}

func (in *input) open(stdin io.Reader) error {
	if in.name == "-" {
		if in.name = "standard input"; stdin == nil {
			return errors.New("cannot be read by this command")
		}
		in.buf = newBuffer(stdin)
		return in.identify()
	}
	f, err := os.Open(in.name)
	if err != nil {
		return err
	}
	in.closers = append(in.closers, f)
	if in.info, err = f.Stat(); err != nil {
		return err
	}
	if in.info.IsDir() {
		return errors.New("is a folder, not a capture file")
	}
	in.buf = newBuffer(f)
	return in.identify()
}

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// maxZstdWindow bounds the memory that a compressed file can ask for.
const maxZstdWindow = 128 << 20

func (in *input) decompress() error {
	var plain io.ReadCloser
	switch magic, _ := in.buf.peek(4); {
	case bytes.HasPrefix(magic, gzipMagic):
		r, err := gzip.NewReader(in.buf)
		if err != nil {
			return fmt.Errorf("byte 0: the gzip header is cut off or damaged: %w", err)
		}
		plain = r
	case bytes.HasPrefix(magic, zstdMagic):
		r, err := zstd.NewReader(in.buf, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return err
		}
		plain = r.IOReadCloser()
	default:
		return nil
	}
	in.closers = append(in.closers, plain)
	in.buf = newBuffer(plain)
	return nil
}

// identify picks the container by the first bytes, whatever the file's name.
func (in *input) identify() error {
	if err := in.decompress(); err != nil {
		return err
	}
	magic, err := in.buf.peek(4)
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("is empty, not a capture")
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case isPcap(magic):
		in.container, err = newPcap(in.buf)
	case isPcapng(magic):
		in.container, err = newPcapng(in.buf)
	case isLineProtocol(in.buf):
		in.container, err = lines{}, nil
	default:
		in.container, err = newDatagram(in.buf)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("byte %d: cut off inside the file header", in.buf.end)
	}
	return err
}

// next reads a frame. An error goes to explain.
func (in *input) next() error {
	in.frame.Number++
	return in.container.next(&in.frame)
}

// explain warns of an input that ended early, or returns an error if it is of no use.
func (in *input) explain(err error) error {
	frames := in.frame.Number - 1
	read := model.Plural(frames, "packet")
	_, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, io.EOF):
	case errors.Is(err, io.ErrUnexpectedEOF):
		in.warn(fmt.Sprintf("%s: cut off at byte %d, after %s: using what was read", in.name, in.buf.offset, read))
	case unreadable || frames == 0:
		return textfile.PathError(fmt.Sprintf("%s: byte %d", in.name, in.buf.offset), err)
	default:
		in.warn(fmt.Sprintf("%s: damaged at byte %d, after %s: %v: using what was read", in.name, in.buf.offset, read, err))
	}
	return nil
}

func (in *input) sameFile(other *input) bool {
	return in.info != nil && other.info != nil && os.SameFile(in.info, other.info)
}

func (in *input) close() error {
	if in.buf != nil && in.buf.ahead != nil {
		in.buf.ahead.stop()
	}
	var err error
	for _, c := range in.closers {
		// A decompressor repeats at Close the damage that was already reported.
		if closeErr := c.Close(); closeErr != nil {
			if _, isFile := c.(*os.File); isFile {
				err = closeErr
			}
		}
	}
	return err
}
