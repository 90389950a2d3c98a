package source

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/textfile"
)

const maxDatagram = 65535

// datagram is a file that holds one sFlow datagram and nothing else.
type datagram struct{ payload []byte }

// newDatagram is the last guess at a file, so its error says what the file is.
func newDatagram(buf *buffer) (*datagram, error) {
	const version, overIPv4, overIPv6 = 5, 1, 2
	data, _ := buf.peek(maxDatagram + 1) // a short file is the good case
	if len(data) >= 8 && len(data) <= maxDatagram && binary.BigEndian.Uint32(data) == version {
		if family := binary.BigEndian.Uint32(data[4:]); family == overIPv4 || family == overIPv6 {
			return &datagram{data}, nil
		}
	}
	return nil, fmt.Errorf("byte 0: not a pcap or pcapng capture: %s", describe(data))
}

func (d *datagram) next(f *model.Frame) error {
	if d.payload == nil {
		return io.EOF
	}
	f.Link, f.Length, f.Data = model.LinkPayload, uint32(len(d.payload)), d.payload
	d.payload = nil
	return nil
}

var lookalikes = []struct {
	at          int
	magic, what string
}{
	{0, "PK\x03\x04", "a zip archive: unpack it first"},
	{257, "ustar", "a tar archive: unpack it first"},
	{0, "\xfd7zXZ", "xz data: pipe it through xz -dc"},
	{0, "BZh", "bzip2 data: pipe it through bzip2 -dc"},
	{0, "\x04\x22\x4d\x18", "lz4 data: pipe it through lz4 -dc"},
	{0, "\x1f\x8b", "gzip data that was compressed twice"},
	{0, "snoop\x00", "a snoop capture: convert it with editcap"},
	{0, "GMBU", "a Network Monitor capture: convert it with editcap"},
	{0, "\x0d\x0a\x0d\x0d\x0d\x0a", "pcapng whose line ends were rewritten: copy it again in binary mode"},
	{0, "PAR1", "a Parquet file"},
	{0, "SQLite format", "an SQLite database"},
	{0, "\x7fELF", "a program"},
	{0, "%PDF", "a PDF document"},
	{0, "\x89PNG", "a PNG image"},
	{0, "version https://git-lfs", "a Git LFS pointer: run git lfs pull"},
	{0, "epoch,", "one IntSight log: give the folder that holds network.json"},
	{0, "# IntSight", "one IntSight log: give the folder that holds network.json"},
}

// describe says what a file that starts with data looks like.
func describe(data []byte) string {
	for _, l := range lookalikes {
		if len(data) > l.at && bytes.HasPrefix(data[l.at:], []byte(l.magic)) {
			return "it looks like " + l.what
		}
	}
	text := bytes.TrimSpace(textfile.Clean(data))
	line, _, _ := bytes.Cut(text, []byte("\n"))
	switch {
	case !utf8.Valid(line) || bytes.ContainsFunc(text, func(r rune) bool { return r < '\t' }):
		return fmt.Sprintf("it starts with the bytes % x", data[:min(len(data), 8)])
	case bytes.HasPrefix(text, []byte("{")):
		return "it looks like JSON text"
	case bytes.HasPrefix(text, []byte("<")):
		return "it looks like HTML or XML text"
	case bytes.Contains(text, []byte("slos:")) || bytes.Contains(text, []byte("nodes:")):
		return "it looks like a YAML config, which goes after --config"
	}
	return fmt.Sprintf("it looks like text, starting %.40q", line)
}
