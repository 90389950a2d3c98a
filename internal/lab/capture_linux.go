package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
)

const (
	captureBuffer   = 32 << 20
	maxCaptureBytes = 1e9
)

// capture reads every packet that reaches the collector's address. It
// diagnoses them as analyze would, and may write them to a file.
type capture struct {
	engine *pipeline.Engine
	warn   func(string)

	file    *os.File
	writer  *source.Writer
	written int

	fd       int
	stopping atomic.Bool
	done     chan error
}

// newCapture makes the files at once, so that a bad folder is found before a run and not after.
func newCapture(cfg *config.Config, dir string, warn func(string)) (*capture, error) {
	c := &capture{engine: pipeline.NewEngine(pipeline.Options{Config: cfg, Warn: warn}), warn: warn}
	if dir == "" {
		return c, nil
	}
	text, err := cfg.YAML()
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, ConfigFile), text, 0o666)
	}
	if err == nil {
		c.file, err = os.Create(filepath.Join(dir, ReportsFile))
	}
	if err != nil {
		return nil, err
	}
	c.writer = source.NewWriter(c.file)
	return c, nil
}

func (c *capture) start(ns *namespace.Namespace) error {
	ip := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	err := ns.Do(func() (err error) {
		c.fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, int(ip))
		return err
	})
	if err != nil {
		return fmt.Errorf("capture the reports: %w", err)
	}
	err = errors.Join(unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, captureBuffer),
		unix.SetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1),
		unix.SetsockoptTimeval(c.fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, new(unix.NsecToTimeval(int64(50*time.Millisecond)))))
	if err != nil {
		return fmt.Errorf("capture the reports: %w", errors.Join(err, unix.Close(c.fd)))
	}
	c.done = make(chan error, 1)
	go func() { c.done <- errors.Join(c.read(), unix.Close(c.fd)) }()
	return nil
}

// read goes on until it is stopping and has read all that came before.
func (c *capture) read() error {
	const dstAt, timeLen = ethernetLen + 16, 16
	data, control := make([]byte, 1<<16), make([]byte, unix.CmsgSpace(timeLen))
	frame := model.Frame{Link: 1}
	for last := false; ; {
		n, _, _, _, err := unix.Recvmsg(c.fd, data, control, 0)
		switch {
		case errors.Is(err, unix.EAGAIN) && last:
			return nil
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			last = c.stopping.Load()
			continue
		case err != nil:
			return fmt.Errorf("capture the reports: %w", err)
		case n < dstAt+4 || netip.AddrFrom4([4]byte(data[dstAt:])) != collectorAddress.Addr():
			continue
		}
		stamp := control[unix.CmsgLen(0):]
		frame.Time = model.Time(binary.NativeEndian.Uint64(stamp)*1e9 + binary.NativeEndian.Uint64(stamp[8:]))
		frame.Number, frame.Length, frame.Data = frame.Number+1, uint32(n), data[:n]
		c.write(&frame)
		c.engine.Frame(&frame)
	}
}

// write gives up on the file, and not on the run, if it cannot grow.
func (c *capture) write(f *model.Frame) {
	if c.writer == nil {
		return
	}
	err := c.writer.Write(f.Time, f.Data)
	if c.written += len(f.Data); err == nil && c.written > maxCaptureBytes {
		err = errors.Join(c.writer.Flush(), errors.New("it has reached "+model.FormatBytes(maxCaptureBytes)))
	}
	if err != nil {
		c.warn(fmt.Sprintf("%s ends early: %v", c.file.Name(), err))
		c.writer = nil
	}
}

// stop returns the diagnosis. The agents must have stopped.
func (c *capture) stop() (result *pipeline.Result, err error) {
	if c.done != nil {
		c.stopping.Store(true)
		err = <-c.done
	}
	if c.writer != nil {
		err = errors.Join(err, c.writer.Flush())
	}
	if c.file != nil {
		err = errors.Join(err, c.file.Close())
	}
	return c.engine.Close(), err
}
