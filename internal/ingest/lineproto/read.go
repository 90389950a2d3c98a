// Package lineproto reads GÉANT's int_telemetry points from InfluxDB line
// protocol, and turns them into journeys.
//
// An export is in order of series, not of time, and a floor needs all of a
// path's delays, so the points are held in memory.
package lineproto

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// maxPoints bounds memory to a few gigabytes.
	maxPoints = 20_000_000
	maxFlows  = 1 << 20
	maxLine   = 1 << 20
	// maxWarnings is how many bad lines are named. All are counted.
	maxWarnings = 5
)

// Counts accounts for every line that is neither blank nor a comment.
type Counts struct {
	Lines, Points uint64
	// Rejected counts by reason, and Other the lines of other measurements.
	Rejected map[string]uint64
	Other    uint64
}

// Export gathers the points of one or more files.
type Export struct {
	Counts
	warn     func(string)
	warnings int
	points   []point
	flows    []model.Flow
	flowAt   map[model.Flow]uint32
}

// New returns an empty Export.
func New(warn func(string)) *Export {
	return &Export{warn: warn, flowAt: map[model.Flow]uint32{}, Counts: Counts{Rejected: map[string]uint64{}}}
}

// Read adds a file's points. A bad line is counted, and the rest are used.
func (e *Export) Read(ctx context.Context, name string, text io.Reader) error {
	in := bufio.NewReaderSize(text, maxLine)
	for number := 1; ctx.Err() == nil; number++ {
		line, err := in.ReadSlice('\n')
		var bad *fault
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = in.ReadSlice('\n')
			}
			e.Lines++
			bad = &fault{"line too long", errors.New("over 1MB")}
		case err == nil, errors.Is(err, io.EOF):
			bad = e.add(bytes.TrimSpace(line), err != nil)
		}
		if bad != nil {
			if e.Rejected[bad.reason]++; e.warnings < maxWarnings {
				e.warnings++
				e.warn(fmt.Sprintf("%s line %d: %v", name, number, bad))
			}
		}
		switch {
		case len(e.points) > maxPoints || len(e.flows) > maxFlows:
			return fmt.Errorf("%s line %d: more than %s points or %s flows: export a shorter time",
				name, number, model.FormatCount(maxPoints), model.FormatCount(maxFlows))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			e.warn(fmt.Sprintf("%s: cut off or damaged at line %d: %v: using what was read", name, number, err))
			return nil
		}
	}
	return ctx.Err()
}

// add takes one line. unended says that the file stopped before the line did.
func (e *Export) add(line []byte, unended bool) *fault {
	if len(line) == 0 || line[0] == '#' || bytes.HasPrefix(line, []byte("CREATE ")) {
		return nil
	}
	e.Lines++
	if !bytes.HasPrefix(line, []byte("int_telemetry,")) {
		e.Other++
		return nil
	}
	p, flow, bad := parse(line)
	if bad != nil {
		return bad
	}
	// A time that lost its last digits still parses.
	if n := len(e.points); unended && n > 0 && !e.points[n-1].time.IsOffset() && p.time.IsOffset() {
		return &fault{"cut off", errors.New("the file ends inside it")}
	}
	at, known := e.flowAt[flow]
	if !known {
		at = uint32(len(e.flows))
		e.flowAt[flow], e.flows = at, append(e.flows, flow)
	}
	if e.Points++; p.has != 0 {
		p.flow = at
		e.points = append(e.points, p)
	}
	return nil
}
