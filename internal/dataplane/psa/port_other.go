//go:build !linux

package psa

import (
	"errors"
	"io"
)

// OpenPort exists only on Linux.
func OpenPort(string, uint16) (io.ReadWriteCloser, error) {
	return nil, errors.New("the exporter for a P4 switch needs Linux")
}
