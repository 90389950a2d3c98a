package decode

import (
	"io"

	"github.com/hopsight/hopsight/internal/ingest/pathwise"
)

// SavePaths writes the path-wise path table, for [Decoder.RestorePaths].
func (d *Decoder) SavePaths(w io.Writer) error { return d.pathwise.SavePaths(w) }

// RestorePaths adds a saved path table.
func (d *Decoder) RestorePaths(r io.Reader) error { return d.pathwise.RestorePaths(r) }

// PathwiseStats counts what could not be made of path-wise reports in full.
func (d *Decoder) PathwiseStats() pathwise.Stats { return d.pathwise.Stats() }
