package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/textfile"
)

// lines stands for InfluxDB line protocol, which holds points and no frames.
type lines struct{}

func (lines) next(*model.Frame) error {
	return errors.New("this is InfluxDB line protocol, which holds no packets: hopsight analyze reads it")
}

// isLineProtocol looks for GÉANT's measurement, or the head of an InfluxDB export.
func isLineProtocol(buf *buffer) bool {
	head, _ := buf.peek(maxDatagram) // a short file is no error
	for line := range bytes.Lines(textfile.Clean(head)) {
		line = bytes.TrimSpace(line)
		if bytes.HasPrefix(line, []byte("int_telemetry,")) || bytes.HasPrefix(line, []byte("# INFLUXDB EXPORT")) {
			return true
		}
	}
	return false
}

// Text is an input of line protocol, decompressed.
type Text struct {
	Name string
	io.Reader
}

// LineProtocol returns the inputs if they are line protocol, and none if they are captures.
func (r *Reader) LineProtocol() (texts []Text, err error) {
	for _, in := range r.inputs {
		if in.container == (lines{}) {
			texts = append(texts, Text{in.name, textfile.NewReader(in.buf)})
		}
	}
	if len(texts) > 0 && len(texts) < len(r.inputs) {
		return nil, fmt.Errorf("%s: line protocol cannot be merged with captures", texts[0].Name)
	}
	return texts, nil
}
