package decode

import (
	"io"

	"github.com/hopsight/hopsight/internal/ingest/pathwise"
)

// MaxSenders is how many senders a Decoder keeps apart.
const MaxSenders = maxSenders

// TooManySenders is the reason given for rejecting a sender past that.
func TooManySenders() string { return errSenders.Error() }

// SavePaths writes the path-wise path table, for [Decoder.RestorePaths].
func (d *Decoder) SavePaths(w io.Writer) error { return d.pathwise.SavePaths(w) }

// RestorePaths adds a saved path table.
func (d *Decoder) RestorePaths(r io.Reader) error { return d.pathwise.RestorePaths(r) }

// PathwiseStats counts what could not be made of path-wise reports in full.
func (d *Decoder) PathwiseStats() pathwise.Stats { return d.pathwise.Stats() }
