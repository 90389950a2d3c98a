// Package replay sends the telemetry reports in a capture to a collector.
package replay

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Frames is a capture.
type Frames interface {
	Next() (*model.Frame, error)
}

// Options say where and how fast to send.
type Options struct {
	To netip.AddrPort
	// Speed multiplies the capture's own pace. It may be infinite.
	Speed float64
	// Rate is datagrams a second. If it is not 0, Speed is ignored.
	Rate float64
	Warn func(string)
}

// Result accounts for every packet that was read.
type Result struct {
	Sent    uint64            `json:"sent"`
	Bytes   uint64            `json:"bytes"`
	Senders int               `json:"senders"`
	Skipped map[string]uint64 `json:"skipped"` // by what the packets were
	Took    time.Duration     `json:"took_ns"`
}

// Run sends each report's UDP payload until the capture or the context ends.
func Run(ctx context.Context, frames Frames, o Options) (result Result, err error) {
	result.Skipped = map[string]uint64{}
	out := newSockets(o.To, o.Warn)
	picker, pace := newPicker(), pacer{speed: o.Speed, rate: o.Rate}
	defer func() {
		if result.Senders = len(out.bySender); result.Sent > 0 {
			result.Took = time.Since(pace.started)
		}
		if err == nil {
			err = out.confirm()
		}
		out.close()
	}()
	for {
		frame, err := frames.Next()
		if errors.Is(err, io.EOF) {
			return result, nil
		} else if err != nil {
			return result, err
		}
		from, payload, skipped := picker.pick(frame)
		if skipped != "" {
			result.Skipped[skipped]++
		} else {
			pace.wait(ctx, frame.Time)
		}
		if ctx.Err() != nil {
			return result, ctx.Err()
		} else if skipped != "" {
			continue
		}
		if err := out.send(from, payload); err != nil {
			return result, err
		}
		result.Sent++
		result.Bytes += uint64(len(payload))
	}
}

// pacer times each datagram from the start, so that delays do not add up.
type pacer struct {
	speed, rate float64
	started     time.Time
	first       model.Time
	count       uint64
}

func (p *pacer) wait(ctx context.Context, captured model.Time) {
	if p.count == 0 {
		p.started = time.Now()
	}
	// A frame with no wall clock says nothing about the gap to one that has it.
	if p.count == 0 || p.first.IsOffset() && !captured.IsOffset() {
		p.first = captured
	}
	due := captured.Sub(p.first).Seconds() / p.speed
	if p.rate != 0 {
		due = float64(p.count) / p.rate
	}
	p.count++
	// Shorter sleeps overshoot by more than they gain.
	const shortest, longest = 100 * time.Microsecond, 1e9
	if ahead := time.Duration(min(max(due, 0), longest)*float64(time.Second)) - time.Since(p.started); ahead > shortest {
		select {
		case <-time.After(ahead):
		case <-ctx.Done():
		}
	}
}
